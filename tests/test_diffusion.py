"""Dream and LLaDA: logits from transformers, and replies from the papers' schedules on those logits."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import FIXTURES
from serving import refusal
from test_import import use
from test_models import assert_same_bits
from test_run import screen  # noqa: F401
from tiny_models import EXACT, F32_CACHE, errors, logits

FOLDER = FIXTURES / "diffusion"
both = pytest.mark.parametrize("name", ["dream", "llada"])
RUN = ["-p", "Hello", "-n", 24, "--ignore-eos", "--temp", 0]


@pytest.fixture
def model():
    return FOLDER / "llada" / "model.gguf"


@both
@pytest.mark.parametrize("form", ["model.gguf", "hf"])
def test_logits_match_transformers(khipu, name, form):
    expected, path = np.load(FOLDER / name / "expected.npz"), FOLDER / name / form
    output = logits(khipu, path, expected["ids"], *F32_CACHE, "--import-type", "f32")
    assert errors(output, expected["output"]).max() < EXACT
    assert "warning" not in khipu(*use(path)).stderr
    assert_same_bits(khipu, path, expected["ids"])


@both
@pytest.mark.parametrize("form", ["model.gguf", "hf"])
def test_replies_follow_the_schedules_alone_and_together(serve, name, form):
    server = serve("-m", FOLDER / name / form, *F32_CACHE, "--import-type", "f32")
    request = {"prompt": np.load(FOLDER / name / "expected.npz")["ids"][:8].tolist(), "n_predict": 24}
    request |= {"temperature": 0, "ignore_eos": True, "return_tokens": True}
    cases = json.loads((FOLDER / name / "replies.json").read_text())

    def reply(case):
        fields = {f"diffusion_{key}": value for key, value in case["settings"].items()}
        return server.post("/completion", **request | fields)["tokens"]

    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(map(reply, cases)) == list(pool.map(reply, cases)) == [case["tokens"] for case in cases]


@pytest.mark.parametrize(
    "flags", [["--diffusion-algorithm", 0], ["--diffusion-algorithm", 3], ["--diffusion-alg-temp", 2]]
)
def test_a_seed_fixes_a_random_order(khipu, model, flags):
    texts = [khipu("run", "-m", model, *RUN, *flags, "--seed", seed).stdout for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_flags_fields_and_streams_agree(khipu, serve, model):
    flags = [
        "--diffusion-steps",
        9,
        "--diffusion-block-length",
        7,
        "--diffusion-cfg-scale",
        1,
        "--diffusion-algorithm",
        2,
    ]
    server = serve("-m", model, *flags)
    request = {
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": 24,
        "temperature": 0,
        "ignore_eos": True,
    }
    whole = server.post("/v1/chat/completions", **request)
    text = whole["choices"][0]["message"]["content"]
    assert (whole["choices"][0]["finish_reason"], whole["usage"]["completion_tokens"]) == ("length", 24)
    pieces = [event["choices"][0]["delta"].get("content") for event in server.events("/v1/chat/completions", **request)]
    assert "".join(filter(None, pieces)) == text
    assert khipu("run", "-m", model, *RUN, *flags, text=False).stdout.decode() == text + "\n"
    assert khipu("run", "-m", model, *RUN, text=False).stdout.decode() != text + "\n"


def test_a_reply_ends_at_its_first_end_token(serve, model):
    reply = serve("-m", model).post("/completion", prompt="A", logit_bias=[[294, 100]])
    assert (reply["content"], reply["stop_type"]) == ("", "eos")


def test_a_terminal_shows_the_masks_coming_off(screen):  # noqa: F811
    with screen(*RUN, "-st", "--diffusion-steps", 4, "--diffusion-block-length", 64) as terminal:
        terminal.expect("\033[?1049h")
        frames = terminal.expect("\033[?1049l").split("\033[H\033[J")[1:]
        assert [frame.count("░") for frame in frames] == [18, 12, 6, 0]
        assert "░" not in terminal.expect("reply: 24 tokens")


def test_what_diffusion_cannot_do_is_refused(khipu, serve, model):
    server = serve("-m", model, "-c", 64)
    assert "left to right" in refusal(server.send("/completion", {"prompt": "A", "grammar": 'root ::= "A"'}))
    assert "diffusion_steps" in refusal(server.send("/completion", {"prompt": "A", "diffusion_steps": 0}))
    assert "context" in refusal(server.send("/completion", {"prompt": "A" * 65}))
    assert "diffusion model" in khipu.error("perplexity", "-m", model, "-f", __file__)
