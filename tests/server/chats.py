"""Chats with the tiny models. Their vocabulary merges no capitals, so a capital is a token, sent or written."""

import random
import string
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gguf_files import GgufFile
from tiny_models import MODELS

CAPITALS = dict.fromkeys(string.ascii_uppercase, 100)
KINDS = {"full": "llama", "window": "gemma3", "hybrid": "qwen35", "recurrent": "mamba2"}
every_kind = pytest.mark.parametrize("kind", KINDS)
OPENING = len("assistant\n")  # at most so many tokens follow the last message's markers


def tiny(kind):
    return ["-m", MODELS / KINDS.get(kind, kind) / "model.gguf", "-c", 65536]


def wide(folder):
    """The tiny llama with each head 32 times over, so that its rows outweigh the program: some KiB for each token."""
    model = GgufFile.read(MODELS / "llama" / "model.gguf")
    heads = model.keys["llama.attention.head_count"]
    for name, tensor in model.tensors.items():
        if name.split(".")[-2] in ("attn_q", "attn_k", "attn_v"):
            model.tensors[name] = np.tile(tensor, (32, 1))
        elif "attn_output" in name:
            model.tensors[name] = np.tile(tensor, 32)
    model.keys.setdefault("llama.attention.key_length", model.keys["llama.embedding_length"] // heads)
    model.keys.setdefault("llama.attention.value_length", model.keys["llama.attention.key_length"])
    for name in ["head_count", "head_count_kv"]:
        model.keys[f"llama.attention.{name}"] *= 32
    return ["-m", model.save(folder / "wide.gguf"), "-c", 65536]


def letters(seed, count):
    return "".join(random.Random(seed).choices(string.ascii_uppercase, k=count))


def say(role, content):
    return {"role": role, "content": content}


def ask(server, messages, client=None, **options):
    options = {"max_tokens": 6, "seed": 1, "logit_bias": CAPITALS, "logprobs": True, "top_logprobs": 3} | options
    return (client or server.openai).chat.completions.create(model="any", messages=messages, **options)


def ask_together(server, chats, **options):
    with ThreadPoolExecutor(len(chats)) as pool:
        return list(pool.map(lambda chat: ask(server, chat, **options), chats))


def bits(reply):
    """Each token with its rivals. A float's shortest text tells all its bits."""
    return [
        (step.token, [(top.token, top.logprob) for top in step.top_logprobs])
        for step in reply.choices[0].logprobs.content
    ]


def reused(reply):
    return reply.usage.prompt_tokens_details.cached_tokens


def computed(reply):
    assert reply.timings["prompt_n"] == reply.usage.prompt_tokens - reused(reply)
    return reply.timings["prompt_n"]


def talk(server, name, turns, size=100):
    """A chat that was held turn by turn, with a last question that has not been sent."""
    chat = [say("system", letters(name, 150))]
    for turn in range(turns):
        chat.append(say("user", letters(f"{name} {turn}", size)))
        chat.append(say("assistant", ask(server, chat).choices[0].message.content))
    return [*chat, say("user", "NEXT")]


def prompt_tokens(server, messages, **fields):
    prompt = server.post("/apply-template", messages=messages, **fields)["prompt"]
    return server.post("/tokenize", content=prompt, add_special=True)["tokens"]


def tokens_before(server, chat, index):
    """Up to the marker that opens that message."""
    return len(prompt_tokens(server, chat[:index], add_generation_prompt=False)) + 1
