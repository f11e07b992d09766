"""Serve a model's embeddings over HTTP, by MLflow's scoring protocol."""

from argparse import ArgumentParser, Namespace

from scnet.cli import options


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    text = "where to listen (default: %(default)s). There is no login: for others, use a proxy."
    parser.add_argument("--host", default="127.0.0.1", help=text)
    parser.add_argument("--port", type=int, default=8080, help="(default: %(default)s)")
    text = "larger requests are refused unread (default: %(default)s)"
    parser.add_argument("--max-request-mb", type=float, default=32, metavar="MB", help=text)


def run(args: Namespace) -> None:
    from scnet.inference.server import serve
    from scnet.runtime.cpu import keep_freed_memory

    with keep_freed_memory():
        serve(options.load_model(args).encoder, args.host, args.port, args.max_request_mb)
