"""Pages and states move between the GPU, the host and the disk, and no answer changes."""

import bisect
import re

import openai
import pytest
from chats import ask, ask_together, bits, computed, letters, reused, say, tiny
from gpus import ALL_LAYERS, emulated, sized, widened, with_gpu  # noqa: F401
from test_serve_drafts import FORCED, with_layers, write

SMALL_STEPS = ["-ub", 32, "--spec-type", "none", "--metrics"]


def question(name, size=150):
    return [say("user", letters(name, size))]


def with_room(serve, kibibytes, *flags):
    """A server whose GPU has about so much left for rows and states."""
    roomy = serve(*flags, "--cache-disk", 0, env=sized(1 << 14))
    room = float(re.search(r"up to (\S+) MiB of rows", roomy.log())[1]) * 1024
    margin = 15 / 16
    return roomy, sized(int(((1 << 14) * margin - room + kibibytes) / margin))


@pytest.mark.parametrize("kind, layers", [("full", 99), ("window", 99), ("hybrid", 99), ("hybrid", 3)])
def test_forks_batches_and_restarts_change_no_bit(serve, kind, layers):
    flags = [*tiny(kind), "-ngl", layers, "-ub", 64]
    chats = [[say("system", letters(0, 100)), *question(name, 40)] for name in range(3)]
    cold = serve(*flags, "--cache-disk", 0)
    assert "CUDA0" in cold.log()
    expected = [bits(ask(cold, chat, extra_body={"cache_prompt": False})) for chat in chats]
    server = serve(*flags)
    replies = ask_together(server, chats)
    assert list(map(bits, replies)) == expected and sorted(map(reused, replies))[1] > 100
    server.restart()
    replies = [ask(server, chat) for chat in chats]
    assert list(map(bits, replies)) == expected and set(map(computed, replies)) == {1}


def test_the_disk_cache_is_not_read_under_another_placement(serve):
    for layers in (0, 2, 99):
        server = serve(*tiny("full"), "-ngl", layers)
        assert reused(ask(server, question(0))) == 0
        server.stop()


@emulated
@pytest.mark.parametrize("kind", ["full", "hybrid"])
def test_what_a_small_gpu_cannot_hold_waits_in_the_host(serve, kind):
    flags = [*tiny(kind), *ALL_LAYERS, *SMALL_STEPS]
    roomy, size = with_room(serve, 400, *flags)
    server, chats = serve(*flags, "--cache-disk", 0, env=size), [question(name) for name in range(8)]
    expected = [bits(ask(roomy, chat)) for chat in chats]
    assert list(map(bits, ask_together(server, chats))) == expected
    assert server.metrics()["cache_bytes"] > 600 << 10
    replies = [ask(server, chat) for chat in chats]
    assert list(map(bits, replies)) == expected and set(map(computed, replies)) == {1}


@emulated
def test_replies_that_outgrow_the_gpu_wait_and_one_that_cannot_fit_is_refused_or_cut(serve):
    flags = [*tiny("full"), *ALL_LAYERS, *SMALL_STEPS]
    roomy, size = with_room(serve, 300, *flags)
    server, chats = serve(*flags, "--cache-disk", 0, env=size), [question(name, 20) for name in range(2)]
    replies = ask_together(server, chats, max_tokens=250)
    assert server.metrics()["requests_paused_total"] > 0
    assert list(map(bits, replies)) == list(map(bits, ask_together(roomy, chats, max_tokens=250)))
    with pytest.raises(openai.BadRequestError, match="the GPU has room for"):
        ask(server, question(2, 2000))
    cut = ask(server, question(3, 350), max_tokens=5000)
    assert cut.choices[0].finish_reason == "length" and cut.usage.completion_tokens < 500


@emulated
@pytest.mark.parametrize("kind", ["window", "recurrent"])
def test_the_smallest_gpu_that_auto_fills_has_room_for_a_whole_context(serve, kind):
    flags = [*tiny(kind), "-c", 300, "-ngl", "auto", "--cache-disk", 0]

    def takes_all(size):
        server = serve(*flags, env=sized(size))
        server.stop()
        return bool(re.search(r" (\d+) of \1 layers", " " + server.log().replace("\n", " ")))

    least = bisect.bisect_left(range(1 << 14), True, key=takes_all)
    reply = serve(*flags, env=sized(least)).post("/completion", prompt=letters(0, 290), n_predict=2)
    assert 0 < least < 1 << 14 and reply["timings"]["predicted_n"] == 2


@pytest.mark.parametrize("model, flags", [(tiny("mamba2"), []), with_layers("qwen35"), (tiny("deepseek41"), FORCED)])
def test_drafts_change_no_reply(serve, model, flags):
    plain = serve(*model, *ALL_LAYERS, "--spec-type", "none", "--cache-disk", 0)
    reply, timings = write(serve(*model, *ALL_LAYERS, *flags), letters(0, 5), 80)
    assert reply == write(plain, letters(0, 5), 80)[0]
    assert 0 < timings["draft_n_accepted"] < timings["draft_n"]


@pytest.mark.parametrize("kind", ["window", "hybrid"])
def test_a_saved_state_goes_on_with_another_placement(khipu, serve, tmp_path, kind):
    model = widened(khipu, tiny(kind)[1])
    flags = ["-m", model, "--cache-disk", 0, "--slot-save-path", tmp_path, "-ctk", "f32", "-ctv", "f32"]
    text, request = letters(0, 100), {"id_slot": 0, "n_predict": 1, "n_probs": 3, "temperature": 0}

    def odds(server):
        reply = server.post("/completion", prompt=text + "ABC", **request)
        return reply["timings"]["prompt_n"], [
            top["logprob"] for top in reply["completion_probabilities"][0]["top_logprobs"]
        ]

    for saver, opener in [(99, 0), (0, 99)]:
        first, second = (serve(*flags, "-ngl", layers) for layers in (saver, opener))
        first.post("/completion", prompt=text, **request)
        first.post("/slots/0?action=save", filename="text")
        second.post("/slots/0?action=restore", filename="text")
        read, found = odds(second)
        assert read == 3 and found == pytest.approx(odds(first)[1], abs=1e-4)
