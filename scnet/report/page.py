"""The report: one HTML file that loads nothing and runs nothing."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from scnet.config import load_config
from scnet.config.schema import Device
from scnet.data.seen import remarks
from scnet.data.store import Store
from scnet.data.stores import Stores
from scnet.device import explained, pick_device
from scnet.errors import UserError
from scnet.evaluation.evaluate import fair_test_sets
from scnet.evaluation.ranking import deciding_setting
from scnet.report.analysis import Analysis, masked_sample
from scnet.report.charts import line_chart
from scnet.report.pictures import PART_COLOURS, Album, with_activation, with_parts
from scnet.report.runs import differing_keys, stopped_early
from scnet.runtime.cpu import keep_freed_memory
from scnet.storage.files import check_free, write_text
from scnet.storage.history import History
from scnet.tracking.locate import open_model
from scnet.training.folder import CONFIG, HISTORY

MAPS, LISTS, WORST, TOP = 11, 5, 4, 10
CMC_RANKS = np.arange(1, 21)


def data_uri(content: bytes | np.ndarray) -> str:
    """Of an SVG file, or of pixels."""
    if isinstance(content, bytes):
        return f"data:image/svg+xml;base64,{base64.b64encode(content).decode()}"
    Image.fromarray(content).save(file := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def own_store(runs: Sequence[str | Path]) -> str:
    paths: list[str] = []
    for run in runs:
        if not Path(run, CONFIG).is_file():
            raise UserError(f"{run} is not a run folder, so name the data with `--data.store`.")
        paths += load_config(Path(run, CONFIG)).data.stores
    if len({Store(path).fingerprint for path in paths}) > 1:
        raise UserError(
            "These runs had different data, or several stores. Name one with `--data.store`."
        )
    return paths[0]


def short_names(runs: Sequence[str | Path]) -> list[str]:
    names = [Path(run).resolve().name if Path(run).exists() else str(run) for run in runs]
    return names if len(set(names)) == len(names) else [str(run) for run in runs]


@dataclass
class Page:
    """What the template asks for."""

    runs: dict[str, Analysis]
    histories: dict[str, list[dict[str, Any]]]
    album: Album

    def __post_init__(self) -> None:
        self.first = next(iter(self.runs.values()))
        self.test, self.settings = self.first.test, list(self.first.outcomes)
        self.setting = deciding_setting(self.settings)
        # One query each of some people, drawn with no regard to how any model does on them.
        scored = self.first.outcomes[self.setting][:, 0].astype(int)
        queries = np.random.default_rng(0).permutation(scored)
        firsts = np.unique(self.test.labels["identity"][0][queries], return_index=True)[1]
        self.shown = queries[np.sort(firsts)]

    def cmc_charts(self) -> Iterator[bytes]:
        for setting in self.settings:
            firsts = {name: run.outcomes[setting][:, 1, None] for name, run in self.runs.items()}
            lines = {
                name: (CMC_RANKS, 100 * (first <= CMC_RANKS).mean(0))
                for name, first in firsts.items()
            }
            yield line_chart(f"CMC, {setting} (%)", "rank", lines)

    def open_set_charts(self) -> Iterator[bytes]:
        curves = {name: run.open_set.curve() for name, run in self.runs.items()}
        lines = {
            n: (100 * np.array(c["false_alarms"]), 100 * np.array(c["found"]))
            for n, c in curves.items()
        }
        yield line_chart("Found at rank 1 (%)", "strangers who get a match (%)", lines)
        for name, run in self.runs.items():
            counts = run.open_set.histograms()
            centres = 100 * np.array(counts.pop("edges")[1:]) - 1
            used = slice(np.flatnonzero(np.sum(list(counts.values()), 0))[0], None)
            shown = {
                kind.replace("_", " "): (centres[used], each[used]) for kind, each in counts.items()
            }
            yield line_chart(
                "Best scores", "cosine x 100", {f"{name}: {k}": v for k, v in shown.items()}
            )

    def history_charts(self) -> Iterator[bytes]:
        for key in (
            "loss/total",
            "loss/id_raw",
            "loss/triplet_raw",
            "loss/part",
            "loss/consistency",
            f"val/{self.setting}/map",
        ):
            logged = {
                name: [r for r in records if key in r] for name, records in self.histories.items()
            }
            if any(logged.values()):
                lines = {
                    n: ([r["step"] for r in rs], [r[key] for r in rs]) for n, rs in logged.items()
                }
                yield line_chart(key, "step", lines)

    def map_rows(self) -> Iterator[tuple[str, list[np.ndarray]]]:
        rows = self.test.query["row"].to_numpy()[self.shown[:MAPS]]
        pictures = [self.album[row] for row in rows.tolist()]
        yield "queries", pictures
        for name, run in self.runs.items():
            activations, parts = run.maps(rows)
            yield f"{name}: activation", list(map(with_activation, pictures, activations))
            if parts is not None:
                yield f"{name}: learned parts", list(map(with_parts, pictures, parts))

    def top_list(self, run: Analysis, query: int) -> dict[str, Any]:
        order, right = run.ranking(self.setting, query)
        matches = zip(self.test.gallery.take(order[:TOP]).to_pylist(), right.tolist(), strict=False)
        (asked,) = self.test.query[query : query + 1].to_pylist()
        return {"query": asked, "matches": list(matches), "rank": int(right.argmax()) + 1}

    def worst(self, run: Analysis) -> list[int]:
        queries, _, precision, _ = run.outcomes[self.setting].T
        return [int(query) for query in queries[precision.argsort()[:WORST]]]


@explained("The report")
@keep_freed_memory()
def write_report(
    runs: Sequence[str | Path],
    out: Path,
    *,
    store: str | None = None,
    show_faces: bool = False,
    overwrite: bool = False,
    tracking_uri: str = "auto",
    device: Device = "auto",
    size: tuple[int, int] | None = None,
) -> None:
    """What `scnet report` does."""
    check_free(out, overwrite, runs)
    stores, where = Stores([store or own_store(runs)]), pick_device(device)
    named = dict(zip(short_names(runs), runs, strict=True))
    models = {
        name: open_model(run, tracking_uri, size if str(run).startswith("timm:") else None)
        for name, run in named.items()
    }
    data, test = stores.named[""], fair_test_sets(models.values(), stores)[""]
    page = Page(
        {name: Analysis(model, stores, test, where) for name, model in models.items()},
        {name: History(Path(run, HISTORY)).read()[0] for name, run in named.items()},
        Album(data, show_faces),
    )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("scnet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"uri": data_uri, "percent": lambda share: f"{100 * share:.1f}"}
    extras = {
        "lists": LISTS,
        "differing": differing_keys(named),
        "stopped": {name: steps for name, run in named.items() if (steps := stopped_early(run))},
        "remarks": remarks(test, "test"),
        "part_colours": PART_COLOURS.tolist(),
        "masked": masked_sample(data, page.test),
    }
    write_text(out, templates.get_template("page.html").render(page=page, store=data, **extras))
