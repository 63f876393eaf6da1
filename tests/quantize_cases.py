"""Inputs that khipu and llama.cpp both quantise. tools/record_llama_quantize.py records its results."""

import numpy as np
from gguf_files import GgufFile

SPLIT = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down")
EXPERTS = ("attn_k", "attn_v", "attn_output", "ffn_gate_inp", "ffn_up_exps", "ffn_down_exps")

# Each differs from the first in what one rule of the mixes looks at.
MODELS = {
    "dense": {},
    "grouped": {"key_heads": 2, "tied": True},
    "fused": {"parts": ("attn_qkv", "ffn_down"), "layers": 11},
    "experts": {"parts": EXPERTS, "experts": 8, "layers": 8},
    "many experts": {"parts": EXPERTS, "experts": 16, "layers": 8},
    "70B": {"parts": ("attn_v",), "layers": 80, "key_heads": 1},
    "narrow": {"width": 96, "tied": True},
}
MIXES = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0", "IQ4_XS", "F16", "BF16", "F32"]
MIX_CASES = [(model, [], mix) for model in MODELS for mix in (MIXES if model == "dense" else MIXES[1:6])] + [
    ("dense", ["--pure"], "Q4_K_M"),
    ("dense", ["--output-tensor-type", "f16", "--token-embedding-type", "q5_1"], "Q4_0"),
    ("grouped", ["--output-tensor-type", "q8_0"], "Q4_K_M"),
]

BLOCK_TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]
DISTRIBUTIONS = {
    "normal": lambda random, shape: random.normal(0, 0.03, shape),
    "heavy tails": lambda random, shape: random.standard_t(3, shape) * 0.03,
    "off centre": lambda random, shape: random.normal(0.02, 0.03, shape),
    "uneven columns": lambda random, shape: random.normal(0, 0.03, shape) * random.lognormal(0, 1, shape[1]),
}


def case_name(model, options, mix):
    return " ".join([model, *options, mix])


def skeleton(layers=16, parts=SPLIT, key_heads=8, experts=0, width=256, tied=False):
    """The keys, names and row lengths of a llama. Its matrices have two rows, so it cannot run."""
    keys = {"context_length": 64, "embedding_length": width, "feed_forward_length": width, "block_count": layers}
    keys |= {"attention.head_count": 8, "attention.head_count_kv": key_heads, "attention.layer_norm_rms_epsilon": 1e-5}
    keys |= {"expert_count": experts, "expert_used_count": min(experts, 2), "vocab_size": 2}
    names = ["token_embd", *([] if tied else ["output"])]
    names += [f"blk.{layer}.{part}" for layer in range(layers) for part in parts]
    row = np.linspace(-1, 1, width, dtype=np.float32)
    tensors = {f"{name}.weight": np.tile(row, (experts, 2, 1) if "exps" in name else (2, 1)) for name in names}
    tensors |= {"output_norm.weight": row, "position_embd.weight": np.tile(row, (2, 1))}
    return GgufFile({"general.architecture": "llama"} | {f"llama.{key}": keys[key] for key in keys}, tensors)


def type_list(file):
    return " ".join(file.type_of(name).name for name in sorted(file.tensors))


def sample(distribution):
    """Its embeddings are the sample, so that --token-embedding-type can give it any type."""
    model = skeleton(layers=1)
    values = DISTRIBUTIONS[distribution](np.random.RandomState(1), (64, 1024))  # a stream that NumPy never changes
    model.tensors["token_embd.weight"] = values.astype(np.float32)
    return model


def rounding_error(original, quantised):
    miss = quantised.floats("token_embd.weight") - original.tensors["token_embd.weight"]
    return float(np.sqrt(np.mean(np.square(miss, dtype=np.float64))))
