"""Which requests belong on one replica."""

import hashlib
import json
from typing import Any

OPENING_CHARACTERS = 512


def opening_of(body: dict[str, Any]) -> object:
    """What every turn of a conversation starts with.

    It is the first message of the user, so that the chats of one system prompt still spread out. Each replica
    then reads that prompt once.
    """
    turns = body.get("messages", body.get("input"))
    if isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns):
        return next((text_of(turn.get("content")) for turn in turns if turn.get("role") == "user"), None)
    text = body.get("prompt") or body.get("input_prefix")
    return text[:OPENING_CHARACTERS] if isinstance(text, str | list) else None


def text_of(content: object) -> object:
    """Clients move marks such as `cache_control` from part to part as a chat goes on."""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content


def affinity_key(body: dict[str, Any]) -> str | None:
    """None if any replica will do."""
    opening = opening_of(body)
    return hashlib.sha256(json.dumps([body.get("model"), opening]).encode()).hexdigest() if opening else None
