"""Write a model as ONNX, for any batch size."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli import options


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("out", type=Path, metavar="OUT.onnx")
    text = "take the input that this tracker feeds its models"
    parser.add_argument("--for", dest="target", choices=("boxmot", "deepstream"), help=text)
    options.add_overwrite(parser)


def run(args: Namespace) -> None:
    from scnet.inference.export import deepstream_config

    model = options.load_model(args, "cpu")
    model.export(args.out, args.overwrite, args.target)
    (height, width), length = model.encoder.size, model.encoder.length
    taken = (
        f"float32 (N, 3, {height}, {width})"
        if args.target
        else f"uint8 RGB (N, {height}, {width}, 3)"
    )
    print(f"{args.out}: images, {taken}, to embeddings (N, {length})")
    if args.target == "deepstream":
        print(f"For the tracker's config:\n{deepstream_config(model.encoder, args.out)}")
