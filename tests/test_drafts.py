"""Drafters give the logits of an outside reference. A wrong one would change no reply, and only be slow."""

import numpy as np
import pytest
from conftest import FIXTURES
from test_import import use
from test_models import editable, gguf_of, ids_of
from tiny_models import DRAFTS, EXACT, F32_CACHE, MODELS, errors, errors_of, logits

OWN_LAYERS = ["--spec-type", "draft-mtp"]
# The model, and the flags that name its drafter.
CASES = {f"{name}:gguf": (DRAFTS / name / "model.gguf", OWN_LAYERS) for name in ("qwen35", "deepseek32", "glm-dsa")}
CASES |= {f"{name}:hf": (DRAFTS / name / "hf", OWN_LAYERS) for name in ("qwen35", "deepseek32", "glm-dsa", "deepseek4")}
CASES |= {
    f"{name}:beside": (gguf_of(name), ["-md", DRAFTS / name / "draft.gguf"])
    for name in ("qwen35", "deepseek4", "gemma4")
}
CASES["gemma4:hf"] = (MODELS / "gemma4" / "hf", ["-md", DRAFTS / "gemma4" / "hf"])


def drafted(khipu, case, *more):
    model, flags = CASES[case]
    expected = np.load(DRAFTS / case.partition(":")[0] / "expected.npz")
    count = len(expected["output"])
    flags = [*flags, "--drafted", count, "--import-type", "f32", *F32_CACHE, *more]
    return logits(khipu, model, expected["ids"], *flags)[-count:], expected["output"]


@pytest.mark.parametrize("case", CASES)
def test_a_drafter_matches_transformers_and_uses_every_tensor(khipu, case):
    error = errors(*drafted(khipu, case))
    # Imported 4-bit experts meet activations of 8 bits.
    assert np.median(error) < 0.05 if case == "deepseek4:hf" else error.max() < EXACT
    assert "warning" not in khipu(*use(CASES[case][0], *CASES[case][1])).stderr


@pytest.mark.parametrize("case", [case for case in CASES if not case.endswith(":hf")])
def test_a_drafter_gives_the_same_bits_for_any_chunks_and_threads(khipu, case):
    assert drafted(khipu, case)[0].tobytes() == drafted(khipu, case, "-ub", 19, "-t", 3)[0].tobytes()


@pytest.mark.parametrize("name", ["qwen35", "deepseek32", "glm-dsa"])
@pytest.mark.parametrize("flags", [[], OWN_LAYERS], ids=["idle", "drafting"])
def test_draft_layers_leave_the_model_as_it_was(khipu, name, flags):
    assert errors_of(khipu, name, DRAFTS / name / "model.gguf", *F32_CACHE, *flags).max() < EXACT


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "mamba2", "deepseek4"])
def test_a_draft_model_gives_its_own_logits(khipu, name):
    ids = ids_of(name)[:70]
    drafts = logits(khipu, gguf_of("llama"), ids, "-md", gguf_of(name), "--drafted", 9)
    assert drafts[-9:].tobytes() == logits(khipu, gguf_of(name), ids)[-9:].tobytes()
    assert drafts[:-9].tobytes() == logits(khipu, gguf_of("llama"), ids)[:-9].tobytes()


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-md", "/no/such.gguf"], "/no/such.gguf"),
        (["-md", FIXTURES / "diffusion" / "dream" / "model.gguf"], "not a decoder alone"),
        (["-md", "a.gguf", "-hfd", "b/c"], "give only one"),
        (["--spec-type", "guesswork"], "ngram-simple"),
        (["--spec-draft-n-max", -1], "at least 0"),
        (["--ids", "1,2", "--drafted", 1], "needs a drafter"),
        (["--ids", "1,2", "--drafted", 2], "at least one"),
    ],
)
def test_a_mistake_is_named(khipu, flags, cause):
    assert cause in khipu.error(*use(gguf_of("llama"), *flags))


def test_a_draft_model_needs_the_same_vocabulary(khipu, tmp_path):
    other = editable("qwen3")
    other.keys["tokenizer.ggml.tokens"] = other.keys["tokenizer.ggml.tokens"][::-1]
    assert "vocabularies differ" in khipu.error(*use(gguf_of("llama"), "-md", other.save(tmp_path / "other.gguf")))


def test_an_assistant_is_no_model_of_its_own(khipu):
    assert "-md" in khipu.error(*use(DRAFTS / "gemma4" / "draft.gguf"))


@pytest.mark.parametrize(
    "flags", [OWN_LAYERS, ["-md", DRAFTS / "gemma4" / "draft.gguf"], ["--spec-type", "draft-eagle3"]]
)
def test_a_drafter_that_cannot_be_had_only_gets_a_warning(khipu, flags):
    assert "warning" in khipu(*use(gguf_of("llama"), *flags)).stderr
