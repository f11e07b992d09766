"""Write a model as ONNX, for any batch size."""

from argparse import ArgumentParser, Namespace

import scnet
from scnet.cli.options import add_model, add_overwrite


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("out", metavar="OUT.onnx")
    add_overwrite(parser)


def run(args: Namespace) -> None:
    model = scnet.load(args.model, "cpu", args.tracking_uri)
    model.export(args.out, args.overwrite)
    (height, width), length = model.encoder.size, model.encoder.length
    print(f"{args.out}: images, uint8 RGB (N, {height}, {width}, 3), to embeddings (N, {length})")
