"""Lets a stream go on from another replica.

With one seed, every replica writes the same events. So the request is sent again, and as many are skipped as the client
already has.
"""

import json
from collections import Counter
from typing import Any

RESUMABLE_PATHS = ("/chat/completions", "/v1/completions")  # their ends, as `--api-prefix` may come first


class Resumption:
    def __init__(self) -> None:
        self.sent: Counter[object] = Counter()  # events that said something, for each choice
        self.seen: Counter[object] = Counter()  # the same, in this attempt
        self.identity: dict[str, Any] = {}
        self.unfinished = b""
        self.is_done = False

    def start_again(self) -> None:
        self.seen.clear()
        self.unfinished = b""

    def news_in(self, piece: bytes) -> bytes:
        """Only whole events, since a replica may die in the middle of one."""
        *events, self.unfinished = (self.unfinished + piece).split(b"\n\n")
        return b"".join(map(self.pass_on, events))

    def pass_on(self, event: bytes) -> bytes:
        self.is_done |= event == b"data: [DONE]"
        if not event.startswith(b"data: {"):
            return event + b"\n\n"
        chunk = json.loads(event.removeprefix(b"data: "))
        if "choices" not in chunk:
            return event + b"\n\n"
        choice = chunk["choices"][0] if chunk["choices"] else {"finish_reason": "usage"}
        # Those that only keep the connection open come by the clock.
        if any(choice.get(field) for field in ("delta", "text", "logprobs", "finish_reason")):
            index = choice.get("index")
            self.seen[index] += 1
            if self.seen[index] <= self.sent[index]:
                return b""
            self.sent[index] += 1
        self.identity = self.identity or {"id": chunk["id"], "created": chunk["created"]}
        return event + b"\n\n" if chunk["id"] == self.identity["id"] else event_of(chunk | self.identity)


def event_of(value: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(value)}\n\n".encode()
