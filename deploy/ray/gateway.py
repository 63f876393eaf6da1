"""The one endpoint. It sends a request to its conversation's replica, and to another if that one dies."""

import asyncio
import json
import logging
import secrets
from collections.abc import AsyncGenerator
from typing import Any

from affinity import affinity_key
from ray.exceptions import RayError
from ray.serve.exceptions import BackPressureError
from ray.serve.handle import DeploymentHandle
from replica import Call, Head
from resumption import RESUMABLE_PATHS, Resumption, event_of
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

MAX_BODY_BYTES = 32 << 20  # khipu's own limit
ATTEMPTS = 8
RANDOM_SEEDS = (-1, 2**32 - 1)
OF_ONE_CONNECTION = {"connection", "content-length", "date", "expect", "keep-alive", "server", "transfer-encoding"}

log = logging.getLogger("ray.serve")


def error_of(status: int, message: str) -> dict[str, Any]:
    kind = "invalid_request_error" if status < 500 else "unavailable_error"
    return {"error": {"code": status, "message": message, "type": kind}}


def end_to_end(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in OF_ONE_CONNECTION}


def fields_of(body: bytes) -> dict[str, Any]:
    """Empty for a faulty body, which is khipu's to explain."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


class Gateway:
    def __init__(self, replicas: DeploymentHandle, have_seed: bool) -> None:
        self.replicas_have_seed = have_seed
        self.replicas = replicas.options(stream=True, method_name="forward")

    async def __call__(self, request: Request) -> Response:
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                return JSONResponse(error_of(413, "the request's body is over the limit of 32 MiB"), 413)
        fields = fields_of(bytes(body))
        resumes = request.url.path.endswith(RESUMABLE_PATHS) and fields.get("stream") is True
        seed = fields.get("seed")
        if resumes and (seed in RANDOM_SEEDS or (seed is None and not self.replicas_have_seed)):
            body[:] = json.dumps(fields | {"seed": secrets.randbelow(2**31)}).encode()
        target = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        call = Call(request.method, target, end_to_end(dict(request.headers)), bytes(body))

        answer = self.answer(call, request.headers.get("x-session-id") or affinity_key(fields), resumes)
        head = await anext(answer)
        assert isinstance(head, Head)
        return StreamingResponse(answer, head.status, end_to_end(head.headers))

    async def answer(self, call: Call, key: str | None, resumes: bool) -> AsyncGenerator[Any, None]:
        """A head, and then the pieces of the body."""
        has_begun, resumption = False, Resumption()
        for attempt in range(ATTEMPTS):
            # A dead replica keeps its keys until Ray's health check has found it.
            session = key if key and attempt == 0 else secrets.token_hex(8)
            pieces = self.replicas.options(session_id=session).remote(call)
            try:
                head = await anext(pieces)
                is_stream = head.headers.get("content-type") == "text/event-stream"
                if has_begun and not is_stream:
                    break
                if not is_stream:
                    whole = b"".join([piece async for piece in pieces])
                    yield head
                    yield whole
                    return
                if not has_begun:
                    has_begun = True
                    yield head
                resumption.start_again()
                async for piece in pieces:
                    yield resumption.news_in(piece) if resumes else piece
                return
            except (RayError, BackPressureError) as failure:
                log.warning("attempt %d at %s failed: %s", attempt + 1, call.target, failure)
                if resumption.is_done:
                    return
                if has_begun and not resumes:
                    break
                await asyncio.sleep(0.05 * 2**attempt)
            finally:
                pieces.cancel()
        error = error_of(503, "no replica could finish the answer: try again")
        if not has_begun:
            yield Head(503, {"content-type": "application/json"})
        yield b"\n\nevent: error\n" + event_of(error) if has_begun else json.dumps(error).encode()
