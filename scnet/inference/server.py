"""`scnet serve`: MLflow's scoring protocol, with concurrent requests embedded as one batch."""

import asyncio
import json
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import orjson
import torch
from aiohttp import web
from torch import Tensor

from scnet.console import say
from scnet.errors import UserError
from scnet.runtime.encoder import Encoder
from scnet.runtime.hardware import batch_length
from scnet.runtime.images import BadFileError
from scnet.runtime.pictures import pixels_of

MOST_IMAGES = 1024
"""In one request."""
REQUESTS_AT_ONCE = 64
"""Further ones wait unread, which bounds the memory."""
GATHER_SECONDS = 0.002
"""How long a batch waits for the next of the clients who were in the last one."""


def images_in(request: Any) -> list[str]:
    """The base64 files of a request, in any of the protocol's JSON forms."""
    match request:
        case {"dataframe_records": list(rows)} | {"instances": list(rows)} | {"inputs": list(rows)}:
            return [row["image"] if isinstance(row, dict) else row for row in rows]
        case {"dataframe_split": {"data": list(rows)} as split}:
            return [row[split.get("columns", ["image"]).index("image")] for row in rows]
        case {"inputs": {"image": files}}:
            return files if isinstance(files, list) else [files]
    raise ValueError("it has no `dataframe_records`, `dataframe_split`, `instances` or `inputs`")


def decoded(body: bytes, content_type: str, size: tuple[int, int]) -> list[Tensor]:
    """A body that is not JSON is one image file."""
    try:
        is_json = content_type == "application/json"
        files = [b64decode(text) for text in images_in(orjson.loads(body))] if is_json else [body]
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise refusal(
            web.HTTPBadRequest, f"The request must hold base64 files under `image`: {error}"
        ) from None
    if len(files) > MOST_IMAGES:
        raise refusal(web.HTTPBadRequest, f"The request has over {MOST_IMAGES:,} images.")
    images = []
    for number, file in enumerate(files):
        try:
            images.append(pixels_of(file, size))
        except BadFileError as error:
            raise refusal(web.HTTPBadRequest, f"image {number} {error}") from None
    return images


def refusal(kind: Any, message: str, *limits: int) -> web.HTTPException:
    text = json.dumps({"error_code": "INVALID_PARAMETER_VALUE", "message": message})
    return kind(*limits, text=text, content_type="application/json")


class Batcher:
    """While one batch is embedded, the next one gathers."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.length = encoder, batch_length(encoder.size, encoder.device)
        self.queue: asyncio.Queue[tuple[Tensor, asyncio.Future[np.ndarray]]] = asyncio.Queue()
        self.thread = ThreadPoolExecutor(1)

    async def embed(self, images: list[Tensor]) -> list[np.ndarray]:
        answers = [asyncio.get_running_loop().create_future() for _ in images]
        for job in zip(images, answers, strict=True):
            self.queue.put_nowait(job)
        return await asyncio.gather(*answers)

    def encode(self, images: tuple[Tensor, ...]) -> np.ndarray:
        return self.encoder.encode(torch.stack(images).to(self.encoder.device)).cpu().numpy()

    async def run(self) -> None:
        expected = 0
        while True:
            jobs = [await self.queue.get()]
            while len(jobs) < self.length:
                if self.queue.empty() and len(jobs) < expected:
                    await asyncio.sleep(GATHER_SECONDS)
                if self.queue.empty():
                    break
                jobs.append(self.queue.get_nowait())
            images, answers = zip(*jobs, strict=True)
            work = asyncio.wrap_future(self.thread.submit(self.encode, images))
            await asyncio.wait([work])
            expected = len(jobs) + self.queue.qsize()
            for number, answer in enumerate(answers):
                if answer.done():  # its client has left
                    continue
                if error := work.exception():
                    answer.set_exception(error)
                else:
                    answer.set_result(work.result()[number])


def application(encoder: Encoder, most_bytes: int) -> web.Application:
    batcher, admitted = Batcher(encoder), asyncio.Semaphore(REQUESTS_AT_ONCE)

    async def invocations(request: web.Request) -> web.Response:
        if (length := request.content_length or 0) > most_bytes:
            message = f"The request has {length:,} bytes, and the limit is {most_bytes:,}."
            raise refusal(web.HTTPRequestEntityTooLarge, message, most_bytes, length)
        async with admitted:
            body = await request.read()  # one of unstated length is cut off at the limit
            images = await asyncio.to_thread(decoded, body, request.content_type, encoder.size)
            vectors = await batcher.embed(images)
        answer = orjson.dumps({"predictions": vectors}, option=orjson.OPT_SERIALIZE_NUMPY)
        return web.Response(body=answer, content_type="application/json")

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="\n")

    async def batching(app: web.Application) -> Any:
        task = asyncio.create_task(batcher.run())
        yield
        task.cancel()

    app = web.Application(client_max_size=most_bytes)
    app.add_routes(
        [
            web.post("/invocations", invocations),
            web.get("/health", health),
            web.get("/ping", health),
        ]
    )
    app.cleanup_ctx.append(batching)
    return app


def serve(encoder: Encoder, host: str, port: int, megabytes: float) -> None:
    """Until SIGTERM or Ctrl-C."""
    if not (0 <= port < 2**16 and megabytes > 0):
        raise UserError("`--port` must be from 0 to 65535, and `--max-request-mb` above 0.")
    ready = f"serving on http://{host}:{port}/invocations"
    app = application(encoder, round(megabytes * 2**20))
    web.run_app(app, host=host, port=port, print=lambda _: say(ready), access_log=None)
