import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scnet.data.prepare import prepare
from scnet.data.prepare.layouts import manifest
from scnet.data.prepare.layouts.records import Record
from scnet.errors import UserError

CLEAN = """path,identity,camera,split
img/a.jpg,007,1,train
img/b.jpg,7,1,train
img/c.jpg,Zoë,1,query
img/d.jpg,Zoë,2,gallery
"""
RECORDS = [
    Record("img/a.jpg", "train", "007", "1"),
    Record("img/b.jpg", "train", "7", "1"),
    Record("img/c.jpg", "query", "Zoë", "1"),
    Record("img/d.jpg", "gallery", "Zoë", "2"),
]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").replace("/", "\\").encode(),
        CLEAN.replace("\n", "\r").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        ("Our people, 2026\n\n" + CLEAN).encode(),
        CLEAN.replace("\n", ",,\n,,,,,\n\n").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("path,identity", "Path,IDENTITY").replace("train", "Train").encode(),
        CLEAN.replace("007", '"007"').replace("ë", "e\u0308", 1).encode(),
        (CLEAN + CLEAN.splitlines()[0]).encode(),
    ],
)
def test_a_spreadsheets_file_reads_as_a_clean_one(tmp_path, saved):
    (tmp_path / "m.csv").write_bytes(saved)
    assert list(manifest.read(tmp_path / "m.csv")) == RECORDS


def test_parquet_labels_may_be_of_any_type(tmp_path):
    table = {
        "Path": ["a.jpg", "b.jpg"],
        "identity": [3, 4],
        "camera": [1.0, None],
        "box": [[1], [2]],
    }
    pq.write_table(pa.table(table), tmp_path / "m.parquet")
    assert list(manifest.read(tmp_path / "m.parquet")) == [
        Record("a.jpg", None, "3", "1"),
        Record("b.jpg", None, "4"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("identity", "who", "columns `path` and `identity`.*--columns"),
        ("camera", "identity", "`identity` twice"),
        ("007", "", "line 2: has no identity"),
        ("007", "Ng, Zoë", "line 2: has 5 cells"),
        ("007", "007\0", "control character"),
        ("7,1,train", "7,1,trian", "split 'trian'"),
        ("Zoë,2", "zoë,2", "letter case"),
        ("b.jpg", "a.jpg", "a.jpg: is listed twice"),
        ("b.jpg", "x.jpg", "x.jpg: does not exist"),
        ("Zoë,2", "Zoë,", "1 of the 2 test images have no camera"),
        ("Zoë,2", "Zoë,1", "same camera"),
        ("Zoë,2", "Max,2", "no query's identity is in the gallery"),
        ("gallery", "query", "0 gallery images"),
    ],
)
def test_a_faulty_manifest_gets_its_cause_and_no_store(lay, tmp_path, old, new, message):
    root = lay(tmp_path / "set", [record.path for record in RECORDS])
    (root / "manifest.csv").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(UserError, match=message):
        prepare(root, tmp_path / "store")
    assert list(tmp_path.iterdir()) == [root]


@pytest.mark.parametrize(
    "header", ["image_path,pid,camid,subset", "File Name,Person ID,Cam No.,split"]
)
def test_columns_may_have_their_other_usual_names(tmp_path, header):
    (tmp_path / "m.csv").write_text(CLEAN.replace("path,identity,camera,split", header), "utf-8")
    assert list(manifest.read(tmp_path / "m.csv")) == RECORDS


@pytest.mark.parametrize("quotes", [[1], [1, 3]])
def test_a_stray_quote_loses_no_rows_and_a_note_may_have_lines(tmp_path, quotes):
    lines = [line + ',"tall' * (n in quotes) for n, line in enumerate(CLEAN.splitlines())]
    (tmp_path / "m.csv").write_text("\n".join([lines[0] + ",note", *lines[1:]]), "utf-8")
    with pytest.raises(UserError, match=r'line 2.*Remove the `"`'):
        list(manifest.read(tmp_path / "m.csv"))
    noted = CLEAN.replace("split", "split,note").replace("train", 'train,"tall,\nwith a hat"', 1)
    (tmp_path / "m.csv").write_text(noted, "utf-8")
    assert list(manifest.read(tmp_path / "m.csv")) == RECORDS


def test_no_encoding_is_guessed(lay, scnet, tmp_path):
    text, root = CLEAN.replace("Zoë", "王伟"), lay(tmp_path / "set", [r.path for r in RECORDS])
    (root / "m.csv").write_text(text, "utf-8")
    assert [record.identity for record in manifest.read(root / "m.csv")][-1] == "王伟"
    (root / "m.csv").write_text(text, "gbk")
    assert "--encoding" in scnet("prepare", root / "m.csv", tmp_path / "store").err
    assert (
        prepare(root / "m.csv", tmp_path / "store", encoding="gbk").index["identity"][-1].as_py()
        == "王伟"
    )


def test_identity_minus_one_is_no_person(lay, tmp_path):
    root = lay(tmp_path / "set", [record.path for record in RECORDS])
    (root / "m.csv").write_text(CLEAN.replace("007", "-1"), "utf-8")
    assert prepare(root / "m.csv", tmp_path / "store").split("train")["identity"].to_pylist() == [
        "7"
    ]
