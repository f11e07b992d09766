"""Options that several commands share."""

import ast
import inspect
from argparse import SUPPRESS, ArgumentParser, Namespace
from itertools import pairwise
from typing import get_args

from scnet.config import Config, flatten, presets, schema


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a run folder, a .safetensors file, or a models:/ or runs:/ URI",
    )
    add_tracking(parser)
    add_device(parser)


def add_tracking(parser: ArgumentParser) -> None:
    text = "the MLflow store (default: $MLFLOW_TRACKING_URI, else sqlite:///mlflow.db)"
    parser.add_argument(
        "--tracking.uri", dest="tracking_uri", default="auto", metavar="URI", help=text
    )


def add_rerank(parser: ArgumentParser) -> None:
    parser.add_argument("--rerank", action="store_true", help="k-reciprocal re-ranking")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace what is there")


def add_skip_bad(parser: ArgumentParser) -> None:
    parser.add_argument("--skip-bad", action="store_true", help="leave out files that are unusable")


def add_encoding(parser: ArgumentParser) -> None:
    text = "of a CSV manifest (default: UTF-8, or what its byte-order mark says)"
    parser.add_argument("--encoding", metavar="NAME", help=text)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=get_args(schema.Device), default="auto")


def add_nproc(parser: ArgumentParser) -> None:
    parser.add_argument("--nproc", type=int, default=1, metavar="N", help="ranks on this machine")


def add_show_faces(parser: ArgumentParser) -> None:
    parser.add_argument("--show-faces", action="store_true", help="do not pixelate heads")


def add_config(parser: ArgumentParser) -> None:
    """`--config`, and one option for each key, with its docstring for help."""
    parser.add_argument(
        "--config",
        nargs="+",
        action="extend",
        default=[],
        metavar="PRESET_OR_FILE",
        help=f"later ones override earlier ones, and options all. Presets: {', '.join(presets())}",
    )
    docs = {
        (owner.name, ast.unparse(field.target)): ast.literal_eval(below.value)
        for owner in ast.parse(inspect.getsource(schema)).body
        if isinstance(owner, ast.ClassDef)
        for field, below in pairwise(owner.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }
    for name, section in vars(Config()).items():
        group = parser.add_argument_group(section.__doc__)
        for key, default in vars(section).items():
            shown = f"[{','.join(map(str, default))}]" if isinstance(default, tuple) else default
            text = f"{docs[type(section).__name__, key]} (default: {shown})"
            group.add_argument(f"--{name}.{key}", metavar="X", default=SUPPRESS, help=text)


def overrides_from(args: Namespace) -> dict[str, str]:
    return {key: getattr(args, key) for key in flatten(Config()) if key in args}
