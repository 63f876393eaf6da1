"""`khipu serve` on a loopback port, for the tools that measure it."""

import http.client
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

BINARY = os.environ.get("KHIPU", str(Path(__file__).resolve().parent.parent / "build" / "khipu"))


class Served:
    """Its cache and its log are in `home`."""

    def __init__(self, home: Path, flags: list[str]) -> None:
        log = home / "server.log"
        with log.open("wb") as output:
            environment = os.environ | {"KHIPU_CACHE": str(home)}
            self.process = subprocess.Popen([BINARY, "serve", "--port", "0", *flags], env=environment, stderr=output)
        while not (address := re.search(r"listening on \S+:(\d+)\n", log.read_text())):
            if self.process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.01)
        self.port = int(address[1])

    @contextmanager
    def open(self, route: str, body: dict[str, Any]) -> Iterator[http.client.HTTPConnection]:
        """Leaving the block hangs up."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            connection.request("POST", route, json.dumps(body))
            yield connection

    def post(self, route: str, body: dict[str, Any]) -> Any:
        with self.open(route, body) as connection:
            answer = connection.getresponse()
            text = answer.read()
        if answer.status != 200:
            raise RuntimeError(f"status {answer.status}: {text.decode()}")
        return json.loads(text)

    def private_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) / 1024

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()
