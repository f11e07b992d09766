"""`scnet serve`, and clients that send it one image a request."""

import json
import subprocess
import sys
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from socket import create_server

CLIENTS = 8


@contextmanager
def served(folder: Path) -> Iterator[int]:
    """The port of `scnet serve`, once it answers."""
    with create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "scnet", "serve", str(folder), f"--port={port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        assert server.stderr and server.stderr.readline()
        try:
            yield port
        finally:
            server.terminate()


def post(port: int, files: list[Path]) -> None:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for file in files:
            body = json.dumps(
                {"dataframe_records": [{"image": b64encode(file.read_bytes()).decode()}]}
            )
            connection.request(
                "POST", "/invocations", body.encode(), {"Content-Type": "application/json"}
            )
            assert json.load(connection.getresponse())["predictions"]


def post_together(port: int, files: list[Path]) -> None:
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(partial(post, port), (files[n::CLIENTS] for n in range(CLIENTS))))
