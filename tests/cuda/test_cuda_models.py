"""Whole models on the GPU give transformers' logits, and the same bits however the work is cut up."""

import re

import numpy as np
import pytest
import test_drafts
import test_encoders
from conftest import FIXTURES
from gpus import ALL_LAYERS, emulated, widened, with_gpu  # noqa: F401
from test_adapters import adapt_projections
from test_models import gguf_of, ids_of
from tiny_models import ADAPTERS, EXACT, F32_CACHE, MODELS, NAMES, assert_matches, errors, logits

# One of each kind of memory, and of each way of choosing rows.
KINDS = ["llama", "gemma3", "llama4", "deepseek2", "mamba", "nemotron_h_moe", "qwen35", "deepseek32", "deepseek41"]


def test_every_kernel_passes_the_selftest(khipu):
    report = khipu("selftest", timeout=600).stdout
    passed, cases = re.search(r"(\d+) of (\d+) cases passed", report).groups()
    assert passed == cases and int(cases) > 80 and "FAILED" not in report
    assert re.search(r"It reads \S+ GB/s", report)


@emulated
@pytest.mark.parametrize("cases", ["large", "product, F16", "product, Q6_K", "widest", "delta"])
def test_kernels_fit_the_shared_memory_of_a_consumer_card(khipu, cases):
    report = khipu("selftest", "--only", cases, "--no-limits", env={"KHIPU_EMULATED_SHARED": 99}).stdout
    assert re.search(r"\b([1-9]) of \1 cases passed", report)


@pytest.mark.parametrize("name", NAMES)
def test_a_family_matches_transformers(khipu, name):
    assert_matches(khipu, name, widened(khipu, gguf_of(name)), *ALL_LAYERS)


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_gives_the_same_bits_for_any_chunks(khipu, name):
    whole = logits(khipu, gguf_of(name), ids_of(name), *ALL_LAYERS)
    assert np.median(errors(whole, np.load(MODELS / name / "expected.npz")["output"])) < 5e-3
    assert whole.tobytes() != logits(khipu, gguf_of(name), ids_of(name)).tobytes(), "it ran on the CPU"
    for chunk in (1, 7):
        assert logits(khipu, gguf_of(name), ids_of(name), *ALL_LAYERS, "-ub", chunk).tobytes() == whole.tobytes()


@pytest.mark.parametrize("kind", ["Q8_0", "F16"])
def test_narrow_weights_give_the_same_bits_for_any_chunks(khipu, tmp_path, kind):
    model, ids = tmp_path / "narrow.gguf", ids_of("qwen3moe")
    khipu("quantize", gguf_of("qwen3moe"), model, kind)
    whole = logits(khipu, model, ids, *ALL_LAYERS)
    assert np.median(errors(whole, np.load(MODELS / "qwen3moe" / "expected.npz")["output"])) < 0.03
    for chunk in (1, 19):
        assert logits(khipu, model, ids, *ALL_LAYERS, "-ub", chunk).tobytes() == whole.tobytes()


@pytest.mark.parametrize("name", ["bert", "modern-bert", "t5"])
def test_an_encoder_matches_transformers(khipu, name):
    expected, model = test_encoders.EXPECTED[name], test_encoders.ENCODERS / name / "hf"
    output = test_encoders.outputs(khipu, model, expected, *test_encoders.PRECISE, *ALL_LAYERS)
    assert errors(output, expected["output"]).max() < EXACT


def test_a_diffusion_model_matches_transformers(khipu):
    folder = FIXTURES / "diffusion" / "dream"
    expected = np.load(folder / "expected.npz")
    output = logits(khipu, widened(khipu, folder / "model.gguf"), expected["ids"], *F32_CACHE, *ALL_LAYERS)
    assert errors(output, expected["output"]).max() < EXACT


@pytest.mark.parametrize("case", ["qwen35:hf", "deepseek32:hf", "gemma4:hf"])
def test_a_drafter_matches_transformers(khipu, case):
    assert errors(*test_drafts.drafted(khipu, case, *ALL_LAYERS)).max() < EXACT


@pytest.mark.parametrize("name", ["llama", "gemma3", "mamba"])
def test_an_adapter_matches_the_weights_that_peft_merged(khipu, name):
    expected = np.load(ADAPTERS / name / "expected.npz")
    flags = [*F32_CACHE, *ALL_LAYERS, "-ot", "embd=CUDA0", "--lora", ADAPTERS / name / "adapter.gguf"]
    output = logits(khipu, widened(khipu, gguf_of(name)), expected["ids"], *flags)
    assert errors(output, expected["output"]).max() < EXACT


def test_experts_can_be_adapted(khipu, tmp_path):
    adapter, merged = adapt_projections("qwen3moe", tmp_path)
    expected = logits(khipu, merged, ids_of("qwen3moe"), *F32_CACHE)
    model = widened(khipu, gguf_of("qwen3moe"))
    output = logits(khipu, model, ids_of("qwen3moe"), *F32_CACHE, *ALL_LAYERS, "--lora", adapter)
    assert errors(output, expected).max() < EXACT
