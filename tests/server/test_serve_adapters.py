"""Adapters by request. Their scales are part of the cache's key."""

from concurrent.futures import ThreadPoolExecutor

from chats import ask, bits, computed, letters, reused, say, tiny
from serving import refusal
from tiny_models import ADAPTERS

FIRST, SECOND = (ADAPTERS / name / "adapter.gguf" for name in ("llama", "llama-values"))
BOTH = [*tiny("llama"), "--lora", FIRST, "--lora-scaled", f"{SECOND}:0.5"]
CHAT = [say("user", letters(0, 200))]
CHOICES = [(1, 0.5), (0, 0), (1, 0), (0, -2)]


def listed(scales):
    return [{"id": index, "scale": scale} for index, scale in enumerate(scales) if scale] or [{"id": 0, "scale": 0}]


def ask_with(server, scales):
    return ask(server, CHAT, extra_body={"lora": listed(scales)})


def test_requests_with_different_scales_share_steps_and_no_rows(serve):
    def alone(scales):
        flags = [f"--lora-scaled={path}:{scale}" for path, scale in zip([FIRST, SECOND], scales, strict=True) if scale]
        return bits(ask(serve(*tiny("llama"), *flags), CHAT))

    expected = list(map(alone, CHOICES))
    assert len(set(map(str, expected))) == len(CHOICES)
    server = serve(*BOTH, "-ub", 64)
    with ThreadPoolExecutor(len(CHOICES)) as pool:
        replies = list(pool.map(lambda scales: ask_with(server, scales), CHOICES))
    assert list(map(bits, replies)) == expected
    assert [reused(reply) for reply in replies[1:]] == [0, 0, 0]
    for restarts in (False, True):
        if restarts:
            server.restart()
        replies = [ask(server, CHAT), *(ask_with(server, scales) for scales in CHOICES[1:])]
        assert list(map(bits, replies)) == expected and set(map(computed, replies)) == {1}


def test_the_disk_cache_is_not_read_under_another_scale_or_adapter(serve):
    for flags in ([], ["--lora", FIRST], ["--lora", SECOND], ["--lora-scaled", f"{FIRST}:0.5"]):
        server = serve(*tiny("llama"), *flags)
        assert reused(ask(server, CHAT)) == 0
        server.stop()


def test_scales_are_listed_and_set_for_each_key(serve):
    server = serve(*BOTH, "--lora-init-without-apply", "--api-key", "one,two")
    one, two = ({"headers": {"Authorization": f"Bearer {key}"}} for key in ("one", "two"))
    assert server.send("/lora-adapters", listed((1, 0)), **one).json() == {"success": True}
    shown = [server.get("/lora-adapters", **key).json() for key in (one, two)]
    assert [(entry["id"], entry["path"], entry["scale"]) for entry in shown[0]] == [
        (0, str(FIRST), 1),
        (1, str(SECOND), 0),
    ]
    assert [entry["scale"] for entry in shown[1]] == [0, 0]
    assert bits(ask(server, CHAT, server.client("one"))) == bits(ask(serve(*tiny("llama"), "--lora", FIRST), CHAT))
    assert bits(ask(server, CHAT, server.client("two"))) == bits(ask(serve(*tiny("llama")), CHAT))


def test_a_wrong_choice_is_refused(serve):
    server = serve(*BOTH)
    for choice, cause in [
        ([{"id": 2, "scale": 1}], "lora[0].id"),
        ([{"scale": 1}], "lora[0].id"),
        ([{"id": 0, "scale": 1e9}], "lora[0].scale"),
        ({"id": 0}, "array"),
    ]:
        assert cause in refusal(server.send("/lora-adapters", choice))
        assert cause in refusal(server.send("/completion", {"prompt": "A", "lora": choice}))
    assert server.http.put(f"{server.url}/lora-adapters").headers["Allow"] == "GET, POST"
    assert "--lora" in refusal(serve(*tiny("llama")).send("/completion", {"prompt": "A", "lora": listed((1,))}))
