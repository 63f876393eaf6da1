"""No text is read twice, and the cache changes no bit. The reference is a server that has read nothing."""

import re

import pytest
from chats import (
    OPENING,
    ask,
    ask_together,
    bits,
    computed,
    every_kind,
    letters,
    prompt_tokens,
    reused,
    say,
    talk,
    tiny,
    tokens_before,
)
from conftest import FIXTURES
from tiny_models import NAMES

# The last token of the reply, the markers, and "user", "NEXT" and "assistant".
NEW_IN_TURN = 1 + 3 + 5 + 4 + 3 + OPENING


def cold(serve, kind, chat, *flags):
    reply = ask(serve(*tiny(kind), "--cache-disk", 0, *flags), chat)
    assert reused(reply) == 0
    return bits(reply)


def edited(chat, index):
    return [*chat[:index], say(chat[index]["role"], "NOT " + chat[index]["content"]), *chat[index + 1 :]]


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name != "gpt2" and (FIXTURES / "models" / name / "model.gguf").exists()]
)
def test_every_model_resumes_from_memory_and_from_disk_with_the_same_bits(serve, name):
    server = serve(*tiny(name))
    chat = talk(server, "a", turns=2)
    warm = ask(server, chat)
    server.restart()
    restored, changed = ask(server, chat), ask(server, edited(chat, 3))
    assert computed(warm) <= NEW_IN_TURN and computed(restored) == 1
    assert reused(changed) >= tokens_before(server, chat, 3)
    afresh = {"extra_body": {"cache_prompt": False}}
    assert bits(warm) == bits(restored) == bits(ask(server, chat, **afresh))
    assert bits(changed) == bits(ask(server, edited(chat, 3), **afresh))


@every_kind
def test_bits_do_not_depend_on_steps_threads_or_neighbours(serve, kind):
    chats = [[say("user", letters(size, size))] for size in (700, 90, 333)]
    server = serve(*tiny(kind), "-ub", 37, "-t", 2)
    with server.begin("/completion", prompt="A", ignore_eos=True):
        assert bits(ask_together(server, chats)[0]) == cold(serve, kind, chats[0])


@every_kind
def test_a_long_chat_survives_interruptions_and_resumes_at_any_edit(serve, kind):
    server = serve(*tiny(kind))
    chat = talk(server, "main", turns=20)
    for side in range(20):
        reply = ask(server, [chat[0], say("user", letters(side, 30))])
        assert reused(reply) >= tokens_before(server, chat, 1)
    assert computed(ask(server, chat)) <= NEW_IN_TURN
    for index in (39, 20, 3):
        reply = ask(server, edited(chat, index))
        assert reused(reply) >= tokens_before(server, chat, index)
        assert reply.cache == {"miss": "changed", "message": index}


@every_kind
def test_a_chat_that_arrives_whole_or_as_a_plain_prompt_has_a_point_at_each_message(serve, kind):
    server = serve(*tiny(kind))
    chat = [say(["user", "assistant"][index % 2], letters(index, 80)) for index in range(9)]
    server.post("/completion", prompt=prompt_tokens(server, chat), n_predict=0)
    assert reused(ask(server, edited(chat, 6))) >= tokens_before(server, chat, 6)


@every_kind
def test_requests_that_come_together_and_copies_read_their_opening_once(serve, kind):
    server = serve(*tiny(kind), "--metrics")
    chats = [[say("system", letters(0, 3000)), say("user", letter * 40)] for letter in "ABCD"]
    assert sum(map(computed, ask_together(server, chats))) < 3000 + 4 * 80
    before = server.metrics()["prompt_tokens_total"]
    reply = ask(server, [say("user", letters(1, 900))], n=4, temperature=3, max_tokens=12)
    assert server.metrics()["prompt_tokens_total"] - before < 900 + 40
    assert len({choice.message.content for choice in reply.choices}) == 4 and reply.usage.completion_tokens == 48


@every_kind
def test_each_miss_is_explained_in_the_answer_the_stream_the_log_and_the_metrics(serve, kind):
    server = serve(*tiny(kind), "--metrics")
    chat = [say("user", letters(0, 1500))]
    assert ask(server, chat).cache == {"miss": "new", "message": None}
    assert list(ask(server, chat, stream=True))[-1].cache == {"miss": None, "message": None}
    assert ask(server, [say("user", letters(1, 50))]).cache["miss"] == "new"
    assert ask(server, [say("user", letters(0, 1400))]).cache == {"miss": "changed", "message": 0}
    start = server.post("/completion", prompt=prompt_tokens(server, chat)[:700], n_predict=1)
    assert start["cache"]["miss"] == (None if kind == "full" else "gap")
    words = ["miss: new", "hit", "miss: new", "miss: changed at message 0", "hit" if kind == "full" else "miss: gap"]
    assert re.findall(r"read in .*? s \((.*?)\)", server.log()) == words
    metrics = server.metrics()
    assert (metrics["cache_hits_total"], metrics["cache_misses_total:new"]) == (words.count("hit"), 2)
    assert 0 < metrics["cache_bytes"] < metrics["memory_bytes"] < metrics["memory_limit_bytes"]


def test_keys_share_nothing_in_memory_or_on_disk(serve):
    server = serve(*tiny("hybrid"), "--api-key", "one,two")
    chat = [say("user", letters(0, 300))]
    ask(server, chat, server.client("one"))
    assert reused(ask(server, chat[:1], server.client("two"), max_tokens=1)) == 0
    ask(server, [say("user", letters(1, 300))], server.client("one"))
    server.restart()
    assert [reused(ask(server, [say("user", letters(1, 300))], server.client(key))) > 0 for key in ("two", "one")] == [
        False,
        True,
    ]


@pytest.mark.parametrize("flags", [["-ctk", "f32"], ["-ctv", "bf16"], ["--rope-freq-base", 123]])
def test_other_settings_do_not_reuse_the_disk_and_do_not_spoil_it(serve, flags):
    chat = [say("user", letters(0, 300))]
    counts = []
    for more in ([], flags, []):
        server = serve(*tiny("full"), *more)
        counts.append(reused(ask(server, chat)) > 0)
        server.stop()
    assert counts == [False, False, True]


def test_only_the_billing_stamp_at_the_very_start_is_neutralised(serve):
    server = serve(*tiny("full"))
    line = "x-anthropic-billing-header: cc_version=2.1; cch={};\n"
    for stamp in ("a5145", "0b7c2"):
        reply = ask(
            server, [say("system", [{"type": "text", "text": line.format(stamp) + letters(0, 99)}]), say("user", "A")]
        )
    assert computed(reply) == 1
    chat = [say("system", " " + line.format("a5145")), say("user", line.format("a5145"))]
    assert server.post("/apply-template", messages=chat)["prompt"].count("a5145") == 2


def test_trimming_is_asked_for_keeps_the_system_prompt_and_stays_cached(serve):
    server = serve(*tiny("hybrid"), "-c", 1024, "--context-shift")
    chat, replies = [say("system", letters(0, 100))], []
    for turn in range(40):
        chat.append(say("user", letters(turn + 1, 30)))
        replies.append(ask(server, chat))
        chat.append(say("assistant", replies[-1].choices[0].message.content))
    dropped = replies[-1].trimmed["messages"]
    assert dropped % 2 == 0 and replies[-1].usage.prompt_tokens + replies[-1].trimmed["tokens"] > 2000
    assert bits(replies[-1]) == cold(serve, "hybrid", [chat[0], *chat[1 + dropped : -1]])
    assert sum(computed(reply) > 100 for reply in replies) <= 7
