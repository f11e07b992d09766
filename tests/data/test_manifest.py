import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scnet.data.layouts import manifest
from scnet.data.layouts.records import Record
from scnet.data.prepare import prepare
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
        ("identity", "person", "columns `path` and `identity`"),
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
