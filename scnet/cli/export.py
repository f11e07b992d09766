"""Write a model as ONNX, for any batch size."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scnet.cli import options
from scnet.cli.output import print_scores


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("out", type=Path, metavar="OUT.onnx")
    text = "take the input that this tracker feeds its models"
    parser.add_argument("--for", dest="target", choices=("boxmot", "deepstream"), help=text)
    text = "quantise on this store's images, and print its test scores before and after"
    parser.add_argument("--int8", metavar="STORE", help=text)
    options.add_overwrite(parser)


def run(args: Namespace) -> None:
    from scnet.evaluation.ranking import deciding_map, deciding_setting
    from scnet.inference.export import deepstream_config

    model = options.load_model(args, "cpu")
    if args.int8:
        found = model.export_int8(args.out, args.int8, args.overwrite, args.target)
        for precision, scores in found.items():
            print_scores(scores, title=precision)
        before, after = (100 * deciding_map(scores) for scores in found.values())
        setting = deciding_setting(found["int8"])
        print(f"int8 changes the {setting} mAP by {after - before:+.1f} points")
    else:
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
