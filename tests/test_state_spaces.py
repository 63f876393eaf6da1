"""What is particular to Mamba and its hybrids. test_models.py and test_import.py check their values."""

import re

import numpy as np
import pytest
from gguf_files import GgufFile, Type
from test_import import edited, imports, read_weights, renamed, use, write_weights
from test_models import assert_mistake_named, gguf_of, ids_of, ones
from tiny_models import EXACT, F32_CACHE, assert_matches, copy_checkpoint, errors, logits

# The fixture, the keys and tensors to replace (None removes one), and what the error must say.
MISTAKES = [
    ("mamba", {"mamba.ssm.conv_kernel": 0}, "conv_kernel is 0"),
    ("mamba", {"mamba.ssm.conv_kernel": 65}, "conv_kernel is 65"),
    ("mamba", {"mamba.ssm.conv_kernel": 3}, "ssm_conv1d.weight has shape"),
    ("mamba", {"mamba.ssm.inner_size": 1 << 24}, "ssm_in.weight has shape"),
    ("mamba", {"blk.1.ssm_a": ones(6, 42)}, "blk.1.ssm_a has shape"),
    ("mamba", {"blk.0.ssm_dt.bias": None}, "ssm_dt.bias is missing"),
    ("mamba2", {"mamba2.ssm.time_step_rank": 5}, "time_step_rank is 5"),
    ("mamba2", {"mamba2.ssm.group_count": 4}, "group_count is 4"),
    ("mamba2", {"mamba2.ssm.state_size": 1 << 20}, "state_size is 1048576"),
    ("mamba2", {"blk.0.ssm_d": ones(6, 1) * np.inf}, "ssm_d holds a NaN or an infinity"),
    ("mamba2", {"blk.0.ssm_norm.weight": None}, "ssm_norm.weight is missing"),
    ("granite", {"granite.logit_scale": -2.0}, "logit_scale is -2"),
    ("granitehybrid", {"granitehybrid.attention.head_count_kv": [0, 1]}, "head_count_kv .* array of 3"),
    ("nemotron_h", {"nemotron_h.attention.head_count_kv": [2, 0, 2, 0, 0]}, "blk.0.attn_q.weight is missing"),
    ("falcon-h1", {"blk.1.ssm_norm.weight": None}, "blk.1.ssm_norm.weight is missing"),
    ("falcon-h1", {"blk.0.ssm_norm.weight": None}, "blk.0.ssm_norm.weight is missing"),
]


@pytest.mark.parametrize("name, changes, cause", MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_is_named(khipu, tmp_path, name, changes, cause):
    assert_mistake_named(khipu, tmp_path, name, changes, cause)


CONFIG_MISTAKES = [
    ("mamba", {"hidden_act": "gelu"}, "hidden_act .* not supported"),
    ("mamba2", {"time_step_limit": [0.0, 0.5]}, "time_step_limit .* not supported"),
    ("mamba2", {"n_groups": 5}, "norm.weight has shape"),
    ("mamba2", {"expand": 1 << 24}, "expand is 16777216"),
    ("granitehybrid", {"layer_types": ["mamba", "window", "mamba"]}, "layer_types .* not supported"),
    ("granitehybrid", {"shared_intermediate_size": 11}, "input_linear.weight has shape"),
    ("nemotron_h", {"hybrid_override_pattern": "M-*M?"}, "hybrid_override_pattern .* not supported"),
    ("nemotron_h", {"hybrid_override_pattern": "M-M*-"}, r"layers\.2\.mixer\..* is missing"),
    ("falcon-h1", {"mamba_norm_before_gate": True}, "mamba_norm_before_gate .* not supported"),
    ("falcon-h1", {"ssm_multipliers": [1, 2]}, "ssm_multipliers .* 5 items"),
    ("falcon-h1", {"mamba_d_state": 1 << 14}, "in_proj.weight has shape"),
]


@pytest.mark.parametrize("name, config, cause", CONFIG_MISTAKES, ids=[mistake[2] for mistake in CONFIG_MISTAKES])
def test_a_bad_config_is_named(khipu, tmp_path, name, config, cause):
    message = khipu.error(*use(copy_checkpoint(name, tmp_path, config)))
    assert re.search(f"checkpoint.*{cause}", message), message


def with_todays_experts(weights):
    for old, new in [("input_linear.weight", "experts.gate_up_proj"), ("output_linear.weight", "experts.down_proj")]:
        weights = renamed(f"moe.{old}", f"moe.{new}")(weights)
    return renamed("router.layer", "router")(weights)


SAME_MODEL = {
    "Codestral's prefix": ("mamba2", renamed("^", "model.")),
    "Mamba's own name for the table": ("mamba", renamed("embeddings", "embedding")),
    "transformers' prefix": ("nemotron_h", renamed("^backbone", "model")),
    "a draft layer": ("nemotron_h_moe", lambda weights: weights | {"mtp.layers.0.enorm.weight": ones(24)}),
    "transformers' experts": ("granitehybrid", with_todays_experts),
}


@pytest.mark.parametrize("case", SAME_MODEL)
def test_other_ways_to_save_a_model(khipu, tmp_path, case):
    name, change = SAME_MODEL[case]
    checkpoint = edited(name, tmp_path, change)
    assert "warning" not in khipu(*use(checkpoint, "--import-type", "f32")).stderr
    assert_matches(khipu, name, checkpoint)


def test_the_class_stands_in_for_a_missing_model_type(khipu, tmp_path):
    assert_matches(khipu, "nemotron_h", copy_checkpoint("nemotron_h", tmp_path, absent=["model_type"]))
    unknown = copy_checkpoint("nemotron_h", tmp_path / "other", {"architectures": ["Other"]}, ["model_type"])
    assert "model_type is missing" in khipu.error(*use(unknown))


def test_a_tied_table_takes_both_of_falcons_multipliers(khipu, tmp_path):
    outputs = []
    for tied in (False, True):
        checkpoint = copy_checkpoint("falcon-h1", tmp_path / str(tied), {"tie_word_embeddings": tied})
        weights = read_weights(checkpoint)
        del weights["lm_head.weight"]
        write_weights(checkpoint, weights | ({} if tied else {"lm_head.weight": weights["model.embed_tokens.weight"]}))
        outputs.append(logits(khipu, checkpoint, ids_of("falcon-h1"), *F32_CACHE, "--import-type", "f32"))
    assert errors(*outputs).max() < EXACT


@pytest.mark.parametrize("name", ["mamba", "nemotron_h_moe", "falcon-h1"])
def test_only_the_products_lose_precision(khipu, tmp_path, name):
    khipu(*use(copy_checkpoint(name, tmp_path)))
    khipu("quantize", gguf_of(name), tmp_path / "small.gguf", "Q4_K_M")
    for model in map(GgufFile.read, [*imports(khipu), tmp_path / "small.gguf"]):
        for tensor in model.tensors:
            is_exact = re.search(r"ssm_[ad]$|conv1d|norm|bias|ffn_gate_inp", tensor) is not None
            assert (model.type_of(tensor) == Type.F32) == is_exact, tensor
