"""A LoRA adapter gives the logits of the merged weights."""

import re

import numpy as np
import pytest
from gguf_files import GgufFile
from test_import import use
from test_models import assert_same_bits, editable, gguf_of, ids_of, rms
from tiny_models import ADAPTERS, EXACT, F32_CACHE, errors, logits

LLAMA, VALUES = (ADAPTERS / name / "adapter.gguf" for name in ("llama", "llama-values"))


@pytest.mark.parametrize("name", ["llama", "llama-values", "gemma3", "mamba"])
def test_an_adapter_matches_the_weights_that_peft_merged(khipu, name):
    expected, model = np.load(ADAPTERS / name / "expected.npz"), gguf_of(name.partition("-")[0])
    flags = [*F32_CACHE, "--lora", ADAPTERS / name / "adapter.gguf"]
    assert errors(logits(khipu, model, expected["ids"], *flags), expected["output"]).max() < EXACT
    assert rms(errors(logits(khipu, model, expected["ids"]), expected["output"])) > 0.01
    assert_same_bits(khipu, model, expected["ids"], *flags)


def test_scales_multiply_and_adapters_add(khipu):
    def adapted(*flags):
        return logits(khipu, gguf_of("llama"), ids_of("llama"), *F32_CACHE, *flags)

    assert errors(adapted("--lora-scaled", f"{LLAMA}:0.25,{LLAMA}:0.75"), adapted("--lora", LLAMA)).max() < EXACT
    assert adapted("--lora-scaled", f"{LLAMA}:0", "--lora", VALUES).tobytes() == adapted("--lora", VALUES).tobytes()
    assert adapted("--lora-scaled", f"{LLAMA}:0").tobytes() == adapted().tobytes()


PROJECTIONS = r"attn_(q|k|v|qkv|output|gate|q_a|q_b|kv_a_mqa)|ffn_(gate|up|down)(_exps|_shexp)?|ssm_(in|out|alpha|beta)"


def adapt_projections(name, folder):
    """A random adapter, and the model with that merged in."""
    merged, random, pairs = editable(name), np.random.default_rng(0), {}
    for tensor, weight in merged.tensors.items():
        if re.fullmatch(rf"blk\.\d+\.({PROJECTIONS})\.weight", tensor):
            *stack, rows, columns = weight.shape
            down = random.normal(0, 0.1, (*stack, 3, columns)).astype(np.float32)
            up = random.normal(0, 0.1, (*stack, rows, 3)).astype(np.float32)
            pairs |= {f"{tensor}.lora_a": down, f"{tensor}.lora_b": up}
            merged.tensors[tensor] = weight + up @ down
    keys = {"general.architecture": merged.keys["general.architecture"], "general.type": "adapter"}
    return GgufFile(keys, pairs).save(folder / "adapter.gguf"), merged.save(folder / "merged.gguf")


@pytest.mark.parametrize("name", ["gpt2", "phi3", "qwen3moe", "gpt-oss", "deepseek2", "qwen35", "mamba2", "gemma4"])
def test_fused_stacked_and_recurrent_projections_can_be_adapted(khipu, tmp_path, name):
    adapter, merged = adapt_projections(name, tmp_path)
    expected = logits(khipu, merged, ids_of(name), *F32_CACHE)
    assert errors(logits(khipu, gguf_of(name), ids_of(name), *F32_CACHE, "--lora", adapter), expected).max() < EXACT
    assert rms(errors(logits(khipu, gguf_of(name), ids_of(name)), expected)) > 0.01


def test_an_adapter_applies_to_a_quantised_model(khipu, tmp_path):
    khipu("quantize", gguf_of("llama"), tmp_path / "q8.gguf", "Q8_0")
    expected = np.load(ADAPTERS / "llama" / "expected.npz")
    assert rms(errors(logits(khipu, tmp_path / "q8.gguf", expected["ids"], "--lora", LLAMA), expected["output"])) < 0.05
    assert_same_bits(khipu, tmp_path / "q8.gguf", expected["ids"], "--lora", LLAMA)


V = "blk.1.attn_v.weight"


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"general.architecture": "qwen3"}, "adapts a qwen3 model"),
        ({"adapter.alora.invocation_tokens": [1, 2]}, "whole text"),
        ({f"{V}.lora_b": None}, "lora_b is missing"),
        ({f"{V}.lora_a": None}, "not one of a low-rank pair"),
        ({f"{V}.lora_a": np.ones((3, 63), np.float32)}, "no change of rank"),
        ({f"{V}.lora_a": np.full((3, 64), np.nan, np.float32)}, "NaN"),
        ({"blk.9.attn_v.weight.lora_a": np.ones((3, 64), np.float32)}, "does not have"),
    ],
)
def test_a_damaged_adapter_is_refused(khipu, tmp_path, changes, cause):
    adapter = GgufFile.read(VALUES)
    adapter = GgufFile(adapter.keys, {name: adapter.floats(name) for name in adapter.tensors})
    for name, value in changes.items():
        part = adapter.tensors if name.startswith("blk") else adapter.keys
        part.pop(name) if value is None else part.update({name: value})
    assert cause in khipu.error(*use(gguf_of("llama"), "--lora", adapter.save(tmp_path / "damaged.gguf")))


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--lora", "/no/such.gguf"], "/no/such.gguf"),
        (["--lora", gguf_of("llama")], "is no adapter"),
        (["--lora-scaled", LLAMA], "FILE:SCALE"),
        (["--lora-scaled", f"{LLAMA}:inf"], "inf"),
    ],
)
def test_a_mistake_is_named(khipu, flags, cause):
    assert cause in khipu.error(*use(gguf_of("llama"), *flags))
