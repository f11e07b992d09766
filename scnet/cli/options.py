"""Options that several commands share."""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args

import yaml
from jsonargparse import set_parsing_settings

import scnet
from scnet.cli.startup import import_timm_quickly
from scnet.config import Config, flatten, presets, schema
from scnet.config.own_code import OWN_CODE_KEYS, is_own_code
from scnet.config.sources import schema_parser
from scnet.errors import UserError

if TYPE_CHECKING:
    from scnet.inference.embedder import Embedder

OWN_CODE_HELP = """
Your own code, by import path (see docs/extending.md):
  --loss.extra.NAME module.Class
  --augment.extra.NAME module.Class
  --model.method module.Class
                        Each also takes .init_args.KEY, and a loss .weight.
"""


def add_model(parser: ArgumentParser) -> None:
    text = "a run folder, a .safetensors file, a models:/ or runs:/ URI, or timm:NAME"
    parser.add_argument("model", metavar="MODEL", help=text)
    text = "embed images without their mirror images: half the work"
    parser.add_argument("--no-mirror", dest="mirror", action="store_false", help=text)
    text = "`auto` is half precision on a GPU and fp32 on a CPU. Some CPUs are faster in bf16."
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"), default="auto", help=text)
    add_size(parser)
    add_tracking(parser)
    add_device(parser)


def load_model(args: Namespace, device: schema.Device | None = None) -> "Embedder":
    import_timm_quickly()
    return scnet.load(
        args.model,
        device or args.device,
        args.tracking_uri,
        size=args.size,
        mirror=args.mirror,
        precision=args.precision,
    )


def add_size(parser: ArgumentParser) -> None:
    def size(text: str) -> tuple[int, int]:
        height, width = map(int, text.lower().split("x"))
        if not 16 <= min(height, width) <= max(height, width) <= 2048:
            raise ArgumentTypeError("each side must be from 16 to 2048")
        return height, width

    text = "the input size for timm:NAME (default: 256x128), rounded to whole patches for a ViT"
    parser.add_argument("--size", type=size, metavar="HxW", help=text)


def add_tracking(parser: ArgumentParser) -> None:
    text = "the MLflow store (default: $MLFLOW_TRACKING_URI, else sqlite:///mlflow.db)"
    parser.add_argument(
        "--tracking.uri", dest="tracking_uri", default="auto", metavar="URI", help=text
    )


def add_rerank(parser: ArgumentParser) -> None:
    parser.add_argument("--rerank", action="store_true", help="k-reciprocal re-ranking")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def add_skip_bad(parser: ArgumentParser) -> None:
    parser.add_argument("--skip-bad", action="store_true", help="leave out files that are unusable")


def add_table(parser: ArgumentParser) -> None:
    def pairs(text: str) -> dict[str, str]:
        if not all("=" in pair for pair in text.split(",")):
            raise ArgumentTypeError("write them as in path=image_path,identity=id")
        cut = (pair.partition("=") for pair in text.split(","))
        return {meaning.strip().lower(): title.strip() for meaning, _, title in cut}

    text = "the encoding of a CSV manifest (default: UTF-8, or what its byte-order mark says)"
    parser.add_argument("--encoding", metavar="NAME", help=text)
    text = "a manifest's own names for its columns, as in path=photo,identity=who"
    parser.add_argument("--columns", type=pairs, default={}, metavar="NAMES", help=text)


def add_pattern(parser: ArgumentParser) -> None:
    text = "where a path has its labels, as in '{split}/{camera}/{identity}/*'"
    parser.add_argument("--pattern", help=text)


def add_masks(parser: ArgumentParser) -> None:
    parser.add_argument("--masks", metavar="DIR", help="PNG masks, named as their images are")
    parser.add_argument(
        "--mask-scheme",
        choices=("scnet", "atr", "lip", "cihp"),
        type=str.lower,
        help="the masks' labels (default: detected from the masks)",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=get_args(schema.Device), default="auto")


def add_nproc(parser: ArgumentParser) -> None:
    parser.add_argument("--nproc", type=int, default=1, metavar="N", help="ranks on this machine")


def add_show_faces(parser: ArgumentParser) -> None:
    parser.add_argument("--show-faces", action="store_true", help="do not pixelate heads")


def add_config(parser: ArgumentParser) -> None:
    """`--config`, and one option for each key. jsonargparse writes their help, when asked for."""
    parser.add_argument(
        "--config",
        nargs="+",
        action="extend",
        default=[],
        metavar="PRESET_OR_FILE",
        help="each overrides those before it, and options override them all. "
        f"Presets: {', '.join(presets())}",
    )
    for key, default in flatten(Config()).items():
        several = "+" if key == "data.store" or isinstance(default, tuple) else None
        parser.add_argument(f"--{key}", nargs=several, default=SUPPRESS, help=SUPPRESS)
    own_help = parser.format_help
    vars(parser)["format_help"] = lambda: own_help() + config_help()


def config_help() -> str:
    set_parsing_settings(docstring_parse_attribute_docstrings=True)
    text = schema_parser().format_help().partition("\n")[2]
    text = re.sub(r" +--\w+ CONFIG\s+Path to a configuration file.\n", "", text)
    return re.sub(r"\(type:\s+Literal\[[^]]*\],\s+", "(", text) + OWN_CODE_HELP


def own_code_options(words: Sequence[str]) -> list[str]:
    """Such as `--loss.extra.pull.weight`, whose names no parser can know in advance."""
    names = {word[2:].partition("=")[0] for word in words if word.startswith("--")}
    return [f"--{name}" for name in names if is_own_code(name) and name not in OWN_CODE_KEYS]


def overrides_from(args: Namespace) -> dict[str, Any]:
    known, given = flatten(Config()), vars(args)
    try:
        own = {key: yaml.safe_load(text) for key, text in given.items() if is_own_code(key)}
    except yaml.YAMLError as error:
        raise UserError(f"An option's value is not valid YAML: {error}") from None
    lists = {k: as_list(given[k]) for k in given if isinstance(known.get(k), tuple)}
    return {key: value for key, value in given.items() if key in known} | lists | own


def as_list(words: list[str]) -> str:
    """`raw head`, `raw,head` and `[raw, head]` are all the same list."""
    return f"[{','.join(word.strip('[,]') for word in words)}]" if any(words) else ""
