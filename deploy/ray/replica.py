"""A replica is one `khipu serve` on a loopback port, whose answers it passes on as they come."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass

import aiohttp

PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Call:
    method: str
    target: str  # the path and the query
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Head:
    status: int
    headers: dict[str, str]


class Replica:
    def __init__(self, command: list[str]) -> None:
        prctl = ctypes.CDLL(None).prctl
        # Even if Ray kills this process outright, the server then writes its cache and ends.
        self.server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", "0", "--verbosity", "3"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
            process_group=0,
        )
        self.url = self.wait_for_address()
        threading.Thread(target=sys.stderr.writelines, args=[self.server.stderr], daemon=True).start()
        self.http: aiohttp.ClientSession | None = None

    def wait_for_address(self) -> str:
        line = ""
        for line in self.server.stderr or []:
            sys.stderr.write(line)
            if found := re.search(r"server is listening on (http://[^/\s]+)", line):
                return found[1]
        raise RuntimeError(f"khipu did not start: {line.strip()}")

    def session(self) -> aiohttp.ClientSession:
        # Ray bounds the connections, and a request may wait for as long as memory is short.
        self.http = self.http or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True), timeout=aiohttp.ClientTimeout()
        )
        return self.http

    async def forward(self, call: Call) -> AsyncIterator[Head | bytes]:
        """Cancelling it closes the connection, which stops the server's work within a step."""
        url = self.url + call.target
        async with self.session().request(call.method, url, headers=call.headers, data=call.body) as answer:
            headers = {name.lower(): value for name, value in answer.headers.items()}
            yield Head(answer.status, headers | {"x-khipu-replica": f"{os.uname().nodename}:{self.server.pid}"})
            async for piece in answer.content.iter_any():
                yield piece

    def check_health(self) -> None:
        if self.server.poll() is not None:
            raise RuntimeError(f"khipu ended with status {self.server.returncode}")

    def __del__(self) -> None:
        if hasattr(self, "server"):
            self.server.terminate()
            self.server.wait()
