"""Each family and weight type gives transformers' logits, and the same bits however the work is cut up."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from gguf_files import GgufFile, Type
from tiny_models import F32_CACHE, MODELS, NAMES, VARIANTS, assert_matches, errors, errors_of, logits

TYPED = np.load(MODELS / "types.npz")
TYPES = [name.removeprefix("pool/") for name in TYPED if name.startswith("pool/")]
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
ISA_FLAGS = {
    "avx2": "avx2",
    "avxvnni": "avx_vnni",
    "avx512bw": "avx512bw",
    "avx512": "avx512_vnni",
    "neon": "asimddp",
    "i8mm": "i8mm",
}
ISAS = ["scalar"] + [isa for isa, flag in ISA_FLAGS.items() if flag in CPU_FLAGS]

# The RMS error that each cache type may add. It halves with each bit of precision; these leave a factor of about two.
CACHE_TYPES = {"f32": 1e-5, "f16": 1e-3, "bf16": 8e-3, "q8_0": 0.02, "q5_0": 0.12, "q5_1": 0.12}
CACHE_TYPES |= {"q4_0": 0.25, "q4_1": 0.25, "iq4_nl": 0.25}


def gguf_of(name):
    return MODELS / name / "model.gguf"


def ids_of(name):
    return np.load(MODELS / name / "expected.npz")["ids"]


def editable(name):
    """With every tensor as float32."""
    model = GgufFile.read(gguf_of(name))
    return GgufFile(model.keys, {tensor: model.floats(tensor) for tensor in model.tensors})


def rms(values):
    return np.sqrt(np.mean(values**2))


def assert_same_bits(khipu, model, ids, *flags):
    whole = logits(khipu, model, ids, *flags, "-ub", 512).tobytes()
    for chunk, threads in [(1, 2), (7, 3)]:
        assert logits(khipu, model, ids, *flags, "-ub", chunk, "-t", threads).tobytes() == whole, (chunk, threads)
    for isa in ISAS:
        assert logits(khipu, model, ids, *flags, "-ub", 33, env={"KHIPU_ISA": isa}).tobytes() == whole, isa


def test_no_fixture_is_missing():
    assert len(NAMES) >= 13 and len(TYPES) == 25
    assert sorted(path.name for path in MODELS.iterdir() if path.is_dir()) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_family_matches_transformers_and_uses_every_tensor(khipu, name):
    assert_matches(khipu, name, gguf_of(name))
    assert "warning" not in khipu("logits", "-m", gguf_of(name), "--ids", 1, "-o", os.devnull).stderr


@pytest.mark.parametrize("name", NAMES)
def test_a_family_gives_the_same_bits_everywhere(khipu, name):
    assert_same_bits(khipu, gguf_of(name), ids_of(name))


@pytest.mark.parametrize("case", [case for case in VARIANTS if VARIANTS[case]["flags"]])
def test_flags_do_what_transformers_settings_do(khipu, case):
    assert_matches(khipu, case, gguf_of(case.partition(":")[0]), *VARIANTS[case]["flags"].split())


def test_a_window_gives_the_same_bits_everywhere(khipu):
    ids = np.tile(ids_of("llama"), 3)  # so that whole pages fall behind the window
    assert_same_bits(khipu, gguf_of("llama"), ids, *VARIANTS["llama:window"]["flags"].split())


def test_a_window_pattern_may_be_a_period(khipu):
    keys = "qwen3.attention.sliding_window=int:11,qwen3.attention.sliding_window_pattern=int:2"
    assert_matches(khipu, "qwen3:window", gguf_of("qwen3"), "--override-kv", keys)


@pytest.mark.parametrize("kind", TYPES)
def test_a_weight_type_matches_transformers_with_the_same_bits_everywhere(khipu, tmp_path, kind):
    sizes = {"block_count": 1, "embedding_length": 256, "feed_forward_length": 512, "context_length": 99}
    sizes |= {"attention.head_count": 4, "attention.head_count_kv": 1, "attention.layer_norm_rms_epsilon": 1e-6}
    model = GgufFile({"general.architecture": "llama"} | {f"llama.{key}": size for key, size in sizes.items()}, {})
    for key, array in TYPED.items():
        role, _, name = key.partition("/")
        if role == "norm":
            model.tensors[name] = array
        elif role == "picks":
            model.tensors[name], model.types[name] = TYPED[f"pool/{kind}"][array].reshape(len(array), -1), Type[kind]
    path = model.save(tmp_path / "typed.gguf")
    error = errors(logits(khipu, path, TYPED["ids"], *F32_CACHE), TYPED[f"output/{kind}"])
    # Quantised weights meet activations of 8 bits, whose rounding is about 0.7% of them in each of five products.
    assert rms(error) < (1e-5 if kind in ("F16", "BF16") else 0.03)
    assert_same_bits(khipu, path, TYPED["ids"])


@pytest.mark.parametrize("kind", CACHE_TYPES)
def test_a_cache_type_adds_only_its_rounding(khipu, kind):
    for flags in (["-ctk", kind, "-ctv", "f32"], ["-ctk", "f32", "-ctv", kind]):
        error = rms(errors_of(khipu, "llama", gguf_of("llama"), *flags))
        assert error < CACHE_TYPES[kind]
        assert kind == "f32" or error > CACHE_TYPES[kind] / 20, "the rows were kept in a better type"
    assert_same_bits(khipu, gguf_of("llama"), ids_of("llama"), "-ctk", kind, "-ctv", kind)


def fuse(model, parts, fused, axis=0):
    for layer in range(2):
        for suffix in ("weight", "bias"):
            if f"blk.{layer}.{parts[0]}.{suffix}" in model.tensors:
                tensors = [model.tensors.pop(f"blk.{layer}.{part}.{suffix}") for part in parts]
                model.tensors[f"blk.{layer}.{fused}.{suffix}"] = np.concatenate(tensors, axis)


def add_draft_layer(model):
    model.keys |= {"llama.block_count": 3, "llama.nextn_predict_layers": 1}
    model.tensors["blk.2.nextn.eh_proj.weight"] = np.ones((4, 8), np.float32)


def widen_first_layer(model):
    """With units that only add zeros, so the logits stay the same."""
    model.keys |= {"llama.feed_forward_length": [101, 96], "llama.attention.head_count_kv": [2, 2]}
    for name, padding in [("gate", (0, 5, 0, 0)), ("up", (0, 5, 0, 0)), ("down", (0, 0, 0, 5))]:
        key = f"blk.0.ffn_{name}.weight"
        model.tensors[key] = np.pad(model.tensors[key], np.reshape(padding, (2, 2)))


LAYOUTS = {
    "fused QKV": ("llama-rope3", lambda model: fuse(model, ["attn_q", "attn_k", "attn_v"], "attn_qkv")),
    "fused gate": ("llama-rope3", lambda model: fuse(model, ["ffn_gate", "ffn_up"], "ffn_up")),
    "fused experts": ("qwen3moe", lambda model: fuse(model, ["ffn_gate_exps", "ffn_up_exps"], "ffn_gate_up_exps", 1)),
    "a draft layer": ("llama", add_draft_layer),
    "arrays for layers": ("llama", widen_first_layer),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts_give_the_same_logits(khipu, tmp_path, layout):
    name, change = LAYOUTS[layout]
    model = editable(name)
    change(model)
    path = model.save(tmp_path / "changed.gguf")
    assert_matches(khipu, name, path)
    assert "warning" not in khipu("logits", "-m", path, "--ids", 1, "-o", os.devnull).stderr


def ones(*shape):
    return np.ones(shape, np.float32)


# The fixture, the keys and tensors to replace (None removes one), and what the error must say.
MISTAKES = [
    ("llama", {"blk.0.attn_q.scale": ones(1)}, "blk.0.attn_q.scale .* not supported"),
    ("llama", {"blk.1.ffn_gate.weight": None}, "blk.1.ffn_gate.weight is missing"),
    ("llama", {"blk.1.attn_k.bias": ones(5)}, "blk.1.attn_k.bias has shape"),
    ("llama", {"output.weight": ones(300, 64)}, "output.weight has shape"),
    ("llama", {"output_norm.weight": ones(64) * np.nan}, "output_norm.weight holds a NaN"),
    ("llama", {"llama.block_count": 4000}, r"blk\.2\..* is missing"),
    ("llama", {"llama.nextn_predict_layers": 2}, "nextn_predict_layers is 2"),
    ("llama", {"llama.attention.head_count_kv": 3}, "head_count_kv is 3"),
    ("llama", {"llama.attention.head_count": [4, 4, 4]}, "head_count .* array of 2"),
    ("llama", {"llama.attention.key_length": 1 << 31}, "key_length is 2147483648"),
    ("llama", {"llama.attention.layer_norm_rms_epsilon": -1.0}, "rms_epsilon is -1"),
    ("llama", {"llama.attention.causal": False}, "causal .* not supported"),
    ("llama", {"llama.context_length": 0}, "context_length is 0"),
    ("llama", {"llama.rope.dimension_count": 34}, "dimension_count is 34"),
    ("llama", {"llama.rope.dimension_count": 31}, "dimension_count is 31"),
    ("llama", {"llama.rope.freq_base": float("nan")}, "freq_base is nan"),
    ("llama", {"llama.rope.scaling.factor": 1e-30}, "RoPE settings"),
    ("llama", {"llama.rope.scaling.type": "xpos"}, "xpos.* not supported"),
    ("llama", {"tokenizer.ggml.tokens": ["a", "b"]}, "2 tokens, but token_embd.weight has 301"),
    ("llama-rope3", {"rope_freqs.weight": ones(12) * 0}, "rope_freqs.weight should be positive"),
    ("llama-moe", {"llama.expert_count": 1 << 24}, "ffn_gate_inp.weight has shape"),
    ("llama-moe", {"llama.expert_used_count": 6}, "expert_used_count is 6"),
    ("llama-moe", {"blk.0.ffn_gate_inp.weight": None}, "ffn_gate_inp.weight is missing"),
    ("phi3", {"rope_factors_short.weight": None}, "rope_factors_short.weight is missing"),
    ("qwen3", {"blk.0.attn_q_norm.weight": None}, "attn_q_norm.weight is missing"),
]


def assert_mistake_named(khipu, folder, name, changes, cause):
    model = editable(name)
    for key, value in changes.items():
        table = model.tensors if key in model.tensors or isinstance(value, np.ndarray) else model.keys
        if value is None:
            del table[key]
        else:
            table[key] = value
    message = khipu.error("logits", "-m", model.save(folder / "wrong.gguf"), "--ids", 1, "-o", os.devnull)
    assert re.search(f"wrong.gguf: .*{cause}", message), message


@pytest.mark.parametrize("name, changes, cause", MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_is_named(khipu, tmp_path, name, changes, cause):
    assert_mistake_named(khipu, tmp_path, name, changes, cause)


@pytest.mark.parametrize("text", ["a", "a=1", "=int:1", "a=int:1.5", "a=int:", "a=bool:yes", "a=float:inf", "a=u8:1"])
def test_a_malformed_override_is_named(khipu, text):
    flags = ["-m", gguf_of("llama"), "--ids", 1, "-o", os.devnull, "--override-kv", text]
    assert f"--override-kv {text}: expected" in khipu.error("logits", *flags)


def test_learned_positions_cap_the_context(khipu):
    assert logits(khipu, gguf_of("gpt2"), [1] * 96, "-c", 500).shape == (96, 301)
    flags = ["-m", gguf_of("gpt2"), "--ids", ",".join("1" * 97), "-o", os.devnull, "-c", 500]
    assert "96" in khipu.error("logits", *flags)


def test_a_cache_type_whose_blocks_do_not_divide_a_head_is_refused(khipu):
    assert "80" in khipu.error("logits", "-m", gguf_of("qwen3"), "--ids", 1, "-o", os.devnull, "-ctk", "q8_0")
