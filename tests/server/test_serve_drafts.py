"""No draft changes a reply. The reference is a server that drafts nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from chats import letters, tiny
from tiny_models import DRAFTS, MODELS

FORCED = ["--spec-draft-n-min", 3]  # random drafters would not pay


def with_layers(name):
    return ["-m", DRAFTS / name / "model.gguf"], ["--spec-type", "draft-mtp", *FORCED]


def with_file(name, path):
    return tiny(name), ["--spec-type", "draft-simple", "-md", path, *FORCED]


def with_model(name, draft):
    return with_file(name, MODELS / draft / "model.gguf")


KINDS = [
    "llama",
    "gemma3",
    "qwen35",
    "mamba2",
    "nemotron_h",
    "lfm2",
    "deepseek32",
    "minimax-m3",
    "qwen4exp",
    "glm5-next",
]
KINDS += ["dots3note", "deepseek4", "deepseek41"]
SOURCES = {f"ngrams-{name}": (tiny(name), []) for name in KINDS}
SOURCES |= {f"mtp-{name}": with_layers(name) for name in ("qwen35", "deepseek32", "glm-dsa")}
SOURCES |= {f"file-{name}": with_file(name, DRAFTS / name / "draft.gguf") for name in ("deepseek4", "gemma4")}
SOURCES |= {
    f"{draft}-for-{name}": with_model(name, draft)
    for name, draft in [("gemma3", "llama"), ("llama", "mamba2"), ("qwen35", "gemma3"), ("mamba2", "deepseek4")]
}


def write(server, prompt, count, seed=1, **fields):
    """In few letters, one of them the likeliest, so that any drafter is often right and often wrong."""
    odds = {"logit_bias": {"A": 103, "B": 100, "C": 100}, "temperature": 1.5, "min_p": 0, "top_p": 1, "n_probs": 2}
    reply = server.post("/completion", prompt=prompt, n_predict=count, seed=seed, **odds | fields)
    return (reply["content"], reply["completion_probabilities"]), reply["timings"]


def assert_some_right_and_some_wrong(timings):
    assert 10 < timings["draft_n_accepted"] < timings["draft_n"] - 10


@pytest.mark.parametrize("source", SOURCES)
def test_500_seeded_tokens_are_those_of_plain_decoding(serve, source):
    """The windows are 11 to 13 tokens long."""
    model, flags = SOURCES[source]
    plain, drafting = serve(*model, "--spec-type", "none", "--cache-disk", 0), serve(*model, *flags)
    prompt = letters(0, 5)
    expected, timings = write(plain, prompt, 500)
    assert len(expected[0]) == 500 and "draft_n" not in timings
    reply, timings = write(drafting, prompt, 500)
    assert reply == expected
    assert_some_right_and_some_wrong(timings)

    # What drafts have left in the cache is as good as any other rows, in memory and on the disk.
    for restarts in (False, True):
        prompt += reply[0] + "NEXT"
        if restarts:
            drafting.restart()
        reply, timings = write(drafting, prompt, 500)
        assert timings["prompt_n"] <= 5
        assert reply == write(plain, prompt, 500, cache_prompt=False)[0]
        assert_some_right_and_some_wrong(timings)


@pytest.mark.parametrize(
    "source", ["ngrams-qwen35", "ngrams-deepseek4", "mtp-qwen35", "mamba2-for-llama", "file-gemma4"]
)
def test_many_requests_draft_at_once(serve, source):
    model, flags = SOURCES[source]
    plain, drafting = serve(*model, "--spec-type", "none", "--cache-disk", 0), serve(*model, *flags, "-ub", 40, "-t", 2)
    extras = [
        {},
        {"temperature": 0},
        {"mirostat": 2},
        {"repeat_penalty": 1.01},
        {"stop": ["BCB"]},
        {"dry_multiplier": 0.1},
    ]
    extras += [{"grammar": 'root ::= ("AAB" | "AAAC")+'}, {"xtc_probability": 0.1}]

    def ask(server, index):
        return write(server, letters(index, 30 * index + 1), 300, seed=index, **extras[index])

    with ThreadPoolExecutor(len(extras)) as pool:
        replies = list(pool.map(lambda index: ask(drafting, index), range(len(extras))))
    assert [reply for reply, _ in replies] == [ask(plain, index)[0] for index in range(len(extras))]
    assert sum(timings.get("draft_n_accepted", 0) for _, timings in replies) > 0


def test_a_model_that_drafts_for_itself_is_always_right_when_sampling_too(serve):
    model, flags = with_model("llama", "llama")
    timings = write(serve(*model, *flags), "A", 200, logit_bias={}, ignore_eos=True)[1]
    assert timings["draft_n_accepted"] == timings["draft_n"] > 140


def test_drafts_grow_when_they_are_right_and_cease_when_they_are_wrong(serve):
    server = serve(*tiny("llama"), "-md", MODELS / "qwen3" / "model.gguf", "--metrics")
    right = write(server, "A", 400, logit_bias={"A": 100})[1]
    totals = server.metrics()
    assert right["draft_n_accepted"] == totals["spec_decode_num_accepted_tokens_total"] > 340
    assert right["draft_n"] == totals["spec_decode_num_draft_tokens_total"] > 8 * totals["spec_decode_num_drafts_total"]
    assert (
        write(server, "A", 400, logit_bias={}, ignore_eos=True, temperature=0, repeat_penalty=9)[1].get("draft_n", 0)
        < 60
    )


def test_drafts_stop_at_the_limits_of_a_reply_and_of_the_context(serve):
    server = serve(*tiny("qwen35"), "-c", 100)
    for count, expected in [(37, 37), (-1, 99)]:
        reply, timings = write(server, "A", count, logit_bias={"A": 100})
        assert reply[0] == "A" * expected and timings["draft_n_accepted"] > 20
    assert server.get("/slots").json()[0]["speculative"]
