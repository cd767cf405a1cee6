"""TF Serving's REST `:predict`, with the metrics and a health check beside it."""

import asyncio
import json
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from a2dcdr.errors import UserError
from a2dcdr.protocol import MAX_MESSAGE_BYTES, RANK
from a2dcdr.serving.json_tensors import from_json, from_lists, to_lists
from a2dcdr.serving.options import ServerOptions
from a2dcdr.serving.refusal import Refusal
from a2dcdr.serving.service import Service
from a2dcdr.serving.tensors import Tensor

_STATUS = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_MODEL = "/v1/models/{name:[^/:]+}"
_PREDICT = [_MODEL, _MODEL + r"/versions/{version:[0-9]{1,18}}", _MODEL + "/labels/{label:[^/:]+}"]
_METRICS = ["/metrics", "/monitoring/prometheus/metrics"]
_SECONDS = 30.0  # as TF Serving's default
_SPARE_THREADS = 4


@contextmanager
def rest_server(
    service: Service, options: ServerOptions, tls: ssl.SSLContext | None, drain: float
) -> Iterator[None]:
    """Serves on a thread of its own until the block ends."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(service.capacity + _SPARE_THREADS))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    runner = web.AppRunner(_application(service), access_log=None, shutdown_timeout=drain)

    async def start() -> None:
        await runner.setup()
        site = web.TCPSite(
            runner, options.host, options.rest_port, ssl_context=tls, reuse_port=True
        )
        await site.start()

    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _application(service: Service) -> web.Application:
    async def predict(request: web.Request) -> web.Response:
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"The body is over {MAX_MESSAGE_BYTES >> 20} MiB.")
        return await asyncio.to_thread(_predict, service, dict(request.match_info), body)

    async def metrics(_: web.Request) -> web.Response:
        text = await asyncio.to_thread(service.metrics.text)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(_: web.Request) -> web.Response:
        return web.json_response({}) if service.healthy else _error(503, "Not serving.")

    async def unknown(_: web.Request) -> web.Response:
        return _error(400, "Expected POST /v1/models/a2dcdr:predict.")

    application = web.Application(client_max_size=MAX_MESSAGE_BYTES)
    application.add_routes(web.post(f"{path}:predict", predict) for path in _PREDICT)
    application.add_routes(web.get(path, metrics) for path in _METRICS)
    application.add_routes([web.get("/health", health), web.route("*", "/{rest:.*}", unknown)])
    return application


def _predict(service: Service, path: dict[str, str], body: bytes) -> web.Response:
    def tensors(_: object) -> dict[str, Tensor]:
        return {name: from_lists(name, value) for name, value in inputs.items()}

    spec = path["name"], int(path["version"]) if "version" in path else None, path.get("label", "")
    try:
        signature, inputs, by_row = from_json(body)
        found = service.predict(spec, signature or RANK, tensors, _SECONDS)[1]
    except UserError as error:
        return _error(_STATUS[error.code] if isinstance(error, Refusal) else 400, str(error))
    columns = {name: to_lists(values) for name, values in found.items()}
    answer: object = columns
    if len(columns) == 1:  # A single output loses its name.
        [answer] = columns.values()
    elif by_row:
        answer = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    text = json.dumps({"predictions" if by_row else "outputs": answer}, separators=(",", ":"))
    return web.json_response(text=text)


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
