import json
import shutil

from scnet.sweep import results, tables
from scnet.sweep.spec import load_sweep


def unpadded(table):
    return " ".join(table.split())


def row(variant):
    runs = [{"test": {"cloth_changing": {"rank1": 0.5, "map": value}}} for value in (0.2, 0.3, 0.4)]
    return {"variant": variant, "seeds": 3} | results.averaged(runs)


def test_a_variants_name_stays_text_in_each_table():
    rows = [row(r"<b>|50%_$\x")]
    assert r"| \<b\>\|50%\_\$\\x | 3 | 50.0 ± 0.0 | 30.0 ± 10.0 |" in unpadded(
        tables.markdown(rows)
    )
    assert r"$<$b$>$\textbar{}50\%\_\$\textbackslash{}x & 3 & 50.0 $\pm$ 0.0" in unpadded(
        tables.latex(rows)
    )


def test_published_figures_stand_only_beside_the_papers_own_data(store, tmp_path):
    header = shutil.copytree(store.path, tmp_path / "store") / "store.json"
    sweep = load_sweep("losses", overrides={"data.store": str(header.parent)})
    for as_published in False, True:
        changes = {"layout": "ltcc", "as_published": as_published}
        header.write_text(json.dumps(json.loads(header.read_text()) | changes))
        _, markdown, _, plot = results.write([row("triplet"), row("$^$")], sweep, tmp_path)
        assert ("| 40.8 | 21.2 |" in unpadded(markdown.read_text())) == as_published
        assert plot.read_bytes().startswith(b"\x89PNG")
