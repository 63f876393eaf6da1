"""Hours in minutes: 32 clients chat, hang up and outlive kills, and every answer must have the bits of a cold one.

python tools/soak.py --minutes 30 -m MODEL --memory 64M --cache-disk 200M
"""

import argparse
import collections
import http.client
import random
import string
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from served import Served

CHAT = "/v1/chat/completions"
CLIENTS, CHATS, TURNS = 32, 48, 6

Script = list[tuple[dict[str, Any], Any]]  # requests, each with its right answer


def bits(answer: Any) -> Any:
    return answer["choices"][0]["logprobs"]


def write_script(server: Served, seed: int) -> Script:
    """Chats share four system prompts, and now and then go back to an earlier turn."""
    chance = random.Random(seed)

    def message(role: str, source: random.Random, most: int) -> dict[str, str]:
        return {"role": role, "content": "".join(source.choices(string.ascii_uppercase, k=source.randint(1, most)))}

    messages, script = [message("system", random.Random(seed % 4), 400)], []
    for _ in range(TURNS):
        if len(messages) > 3 and chance.random() < 0.3:
            del messages[3:]
        messages.append(message("user", chance, 150))
        body = {"messages": list(messages), "max_tokens": chance.choice([2, 10, 80]), "seed": seed}
        body |= {"logprobs": True, "top_logprobs": 2, "logit_bias": dict.fromkeys(string.ascii_uppercase, 100)}
        answer = server.post(CHAT, body | {"cache_prompt": False})
        script.append((body, bits(answer)))
        messages.append(answer["choices"][0]["message"])
    return script


class Soak:
    def __init__(self, home: Path, flags: list[str], pause: float) -> None:
        self.home, self.flags, self.pause = home, flags, pause
        cold = Served(home, [*flags, "--cache-disk", "0"])
        self.scripts = [write_script(cold, seed) for seed in range(CHATS)]
        cold.stop()
        self.server = Served(home, flags)
        self.counts: collections.Counter[str] = collections.Counter()
        self.over = threading.Event()

    def ask(self, chance: random.Random, body: dict[str, Any], expected: Any) -> str:
        server = self.server
        try:
            if chance.random() < 0.15:
                with server.open(CHAT, body | {"stream": chance.random() < 0.5, "max_tokens": 500}):
                    time.sleep(chance.random() / 4)
                return "hung up"
            answer = server.post(CHAT, body)
            return f"right, miss {answer['cache']['miss']}" if bits(answer) == expected else "FAILED: a wrong answer"
        except RuntimeError as error:
            return f"FAILED: {error}"
        except (OSError, http.client.HTTPException) as error:
            time.sleep(2)
            return "cut by a restart" if server.process.returncode is not None else f"FAILED: {error!r}"

    def be_client(self, seed: int) -> None:
        chance = random.Random(seed)
        while not self.over.is_set():
            for body, expected in chance.choice(self.scripts):
                self.counts[self.ask(chance, body, expected)] += 1
                self.over.wait(chance.random() * 2 * self.pause)

    def watch(self, seconds: float, kill: bool) -> None:
        """One life of the server."""
        sizes, start = [], time.monotonic()
        while time.monotonic() - start < seconds:
            sizes.append(self.server.private_mib())
            time.sleep(0.05)
        quarter = len(sizes) // 4
        peaks = ", ".join(f"{max(sizes[at * quarter : (at + 1) * quarter]):.1f}" for at in range(4))
        print(f"{seconds:.0f} s; peak private MiB by quarter: {peaks}", flush=True)
        if kill:
            self.server.process.kill()
            self.server.process.wait()
        self.counts["kills" if kill else "clean stops" if self.server.stop() == 0 else "FAILED: a stop"] += 1

    def run(self, seconds: float) -> None:
        # One long life shows whether memory is flat.
        lives = [seconds / 2, *[seconds / 30] * 15]
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self.be_client, seed) for seed in range(CLIENTS)]
            try:
                for index, life in enumerate(lives):
                    if index > 0:
                        self.server = Served(self.home, self.flags)
                    self.watch(life, kill=index % 3 != 2)
            finally:
                self.over.set()
                self.server.process.kill()
        for client in clients:
            client.result()


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False, add_help=False)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause", type=float, default=0.5, help="a client's mean seconds between requests")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as home:
        soak = Soak(Path(home), flags, options.pause)
        soak.run(60 * options.minutes)
    for outcome, count in sorted(soak.counts.items()):
        print(f"{count:8} {outcome}")
    raise SystemExit(any(outcome.startswith("FAILED") for outcome in soak.counts))


if __name__ == "__main__":
    main()
