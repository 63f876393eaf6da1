"""Too little memory, clients that leave or lag, kills and bad disks."""

import json
import resource
import shutil
import socket

import openai
import pytest
from chats import ask, ask_together, bits, computed, letters, reused, say, tiny, wide
from conftest import BINARY
from serving import refusal, wait_until

LIMIT = ["--memory", "32M", "-ub", 64, "--metrics"]
SANITIZED = "KHIPU_SANITIZE:STRING=\n" not in (BINARY.parent / "CMakeCache.txt").read_text()


def questions(count, size):
    return [[say("user", letters(index, size))] for index in range(count)]


def room(server):
    """About how many tokens the cache can hold."""
    tokens = ask(server, [say("user", "A" * 600)], max_tokens=1).usage.prompt_tokens
    metrics = server.metrics()
    return int(tokens * metrics["cache_limit_bytes"] / metrics["cache_bytes"])


@pytest.mark.parametrize("disk", ["0", "1G"])
def test_replies_that_outgrow_the_limit_together_wait_and_come_out_the_same(serve, tmp_path, disk):
    model = wide(tmp_path)
    server = serve(*model, *LIMIT, "--cache-disk", disk)
    size = room(server) // 16
    chats, idle = questions(8, size), server.memory("RssAnon") - server.metrics()["cache_bytes"]
    replies = ask_together(server, chats, max_tokens=2 * size, top_logprobs=1)
    assert server.metrics()["requests_paused_total"] > 0
    assert SANITIZED or server.memory("VmHWM") - server.memory("RssFile") - idle < 32 << 20
    roomy = serve(*model, "--cache-disk", 0)
    assert list(map(bits, replies)) == list(map(bits, ask_together(roomy, chats, max_tokens=2 * size, top_logprobs=1)))


def test_what_cannot_fit_alone_is_refused_or_cut_and_evictions_are_explained(serve, tmp_path):
    server = serve(*wide(tmp_path), *LIMIT, "--cache-disk", 0)
    tokens, before = room(server), server.metrics()["prompt_tokens_total"]
    with pytest.raises(openai.BadRequestError, match=r"needs [\d.]+ MiB of memory, and the limit of 32"):
        ask(server, [say("user", "B" * 2 * tokens)])
    assert server.metrics()["prompt_tokens_total"] == before
    cut = ask(server, [say("user", "B" * (tokens - 300))], max_tokens=5000, logprobs=False, top_logprobs=None)
    assert cut.choices[0].finish_reason == "length" and 100 < cut.usage.completion_tokens < 1000
    assert ask(server, [say("user", "A" * 600)]).cache["miss"] == "evicted"


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_stops_the_work_and_a_retry_goes_on_from_there(serve, stream):
    server = serve(*tiny("hybrid"), "--metrics")
    prompt = letters(0, 60_000)
    with server.begin("/completion", prompt=prompt, stream=stream):
        wait_until(lambda: server.metrics()["prompt_tokens_total"] > 2000)
        assert server.get("/slots").json()[0]["is_processing"]
        assert ask(server, [say("user", "A")]).choices[0].message.content
    wait_until(lambda: server.metrics()["requests_processing"] == 0)
    done = int(server.metrics()["prompt_tokens_total"])
    assert done < 60_000 and "the client left" in server.log()
    retry = server.post("/completion", prompt=prompt[: done + 100], n_predict=1)
    assert retry["timings"]["prompt_n"] < 200


def test_a_request_that_waits_gets_real_events_and_progress_is_reported(serve):
    server = serve(*tiny("full"), "-np", 1, "--sse-ping-interval", 1, "--metrics")
    with server.begin("/completion", prompt=letters(0, 65_000), ignore_eos=True) as _:
        wait_until(lambda: server.metrics()["requests_processing"])
        stream = ask(server, [say("user", letters(1, 1200))], stream=True, extra_body={"return_progress": True})
        first, second = next(stream), next(stream)
        assert first.choices[0].delta.role == "assistant" and not second.choices[0].delta.content
        assert refusal(server.get("/slots?fail_on_no_slot=1"), 503)
    reports = [chunk.prompt_progress for chunk in stream if hasattr(chunk, "prompt_progress")]
    assert [report["processed"] for report in reports] == [0, 512, 1024, reports[0]["total"]]


def test_a_client_that_stops_reading_is_paused_and_in_the_end_dropped(serve):
    server = serve(*tiny("recurrent"), "-np", 1, "-to", 2, "--metrics")
    body = json.dumps({"prompt": "A", "stream": True, "ignore_eos": True, "n_probs": 100}).encode()
    with server.connect() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        wait_until(lambda: server.metrics()["requests_paused_total"])
        assert ask(server, [say("user", "A")]).choices[0].message.content
        wait_until(lambda: "the client left" in server.log())
    assert wait_until(lambda: server.metrics()["tokens_predicted_total"]) < 20_000


@pytest.fixture
def stored(serve):
    """A stopped server, two chats that are on its disk, and their answers."""
    server = serve(*tiny("hybrid"))
    chats = questions(2, 500)
    answers = [bits(ask(server, chat)) for chat in chats]
    server.stop()
    return server, chats, answers


DAMAGE = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "changed": lambda path: path.write_bytes(
        bytes(byte ^ (at % 99 == 98) for at, byte in enumerate(path.read_bytes()))
    ),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("files", ["*.entry", "*.sqlite"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_costs_a_logged_miss_and_heals(khipu, stored, files, damage):
    server, chats, answers = stored
    for path in khipu.cache.glob(f"prompts/{files}"):
        DAMAGE[damage](path)
    server.start()
    replies = [ask(server, chat) for chat in chats]
    assert list(map(bits, replies)) == answers and max(map(reused, replies)) < 20
    assert "disk cache" in server.log() or files == "*.sqlite"
    server.restart()
    assert [computed(ask(server, chat)) for chat in chats] == [1, 1]


def test_a_full_disk_or_a_removed_folder_costs_only_the_cache(khipu, stored):
    server, chats, answers = stored
    server.start()
    assert bits(ask(server, chats[0])) == answers[0]
    shutil.rmtree(khipu.cache)
    assert bits(ask(server, chats[1])) == answers[1]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (3000, 3000))
    assert ask(server, [say("user", letters(9, 900))]).choices[0].message.content
    server.stop()
    assert "warning: disk cache" in server.log()


def test_two_servers_share_a_folder_and_a_kill_loses_only_the_tail(serve):
    first, second = (serve(*tiny("full"), "--metrics") for _ in range(2))
    chat = [say("user", letters(0, 2000))]
    expected = bits(ask(first, chat))
    wait_until(
        lambda: first.metrics()["disk_cache_bytes"] and computed(ask(serve(*tiny("full")), chat, max_tokens=0)) < 64
    )
    first.kill()
    reply = ask(second, chat)
    assert bits(reply) == expected and computed(reply) <= 64


def test_the_folder_is_private_and_named_and_khipu_cache_shows_and_clears_it(khipu, stored):
    server, chats, _ = stored
    assert str(khipu.cache / "prompts") in server.log()
    assert [path for path in [khipu.cache, *khipu.cache.rglob("*")] if path.stat().st_mode & 0o077] == []
    assert "KiB" in khipu("cache").stdout or "MiB" in khipu("cache").stdout
    khipu("cache", "clear")
    assert list((khipu.cache / "prompts").iterdir()) == [] and "entries: 0\n" in khipu("cache", "show").stdout
    server.start()
    assert reused(ask(server, chats[0])) == 0


@pytest.mark.parametrize(("size", "most"), [("0", 0), ("200K", 200 << 10)])
def test_the_disk_cache_keeps_to_its_size(khipu, serve, size, most):
    server = serve(*tiny("full"), "--cache-disk", size)
    ask_together(server, questions(8, 1000))
    server.stop()
    held = sum(path.stat().st_size for path in khipu.cache.rglob("*.entry"))
    assert most // 2 <= held <= most and khipu.cache.exists() == (most > 0)
