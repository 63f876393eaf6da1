"""What is particular to delta nets and short convolutions. test_models.py and test_import.py check their values."""

import re

import numpy as np
import pytest
from test_import import edited, read_weights, renamed, use
from test_models import assert_mistake_named, editable, ones
from tiny_models import MODELS, assert_matches, copy_checkpoint


def test_the_first_files_of_qwen3next_have_the_checkpoints_one_projection(khipu, tmp_path):
    model, weights = editable("qwen3next"), read_weights(MODELS / "qwen3next/hf")
    for layer in range(2):
        del model.tensors[f"blk.{layer}.attn_qkv.weight"], model.tensors[f"blk.{layer}.attn_gate.weight"]
        model.tensors[f"blk.{layer}.ssm_in.weight"] = weights[f"model.layers.{layer}.linear_attn.in_proj_qkvz.weight"]
    assert_matches(khipu, "qwen3next", model.save(tmp_path / "old.gguf"))


def test_gated_attention_may_have_fused_projections(khipu, tmp_path):
    model = editable("qwen35")
    parts = [model.tensors.pop(f"blk.3.attn_{part}.weight") for part in "qkv"]
    model.tensors["blk.3.attn_qkv.weight"] = np.concatenate(parts)
    assert_matches(khipu, "qwen35", model.save(tmp_path / "fused.gguf"))


def test_kimis_dense_layer_may_have_transformers_name(khipu, tmp_path):
    assert_matches(khipu, "kimi-linear", edited("kimi-linear", tmp_path, renamed(r"\.mlp\.", ".block_sparse_moe.")))


MISTAKES = [
    ("qwen35", {"qwen35.full_attention_interval": 0}, "full_attention_interval is 0"),
    ("qwen35", {"qwen35.full_attention_interval": 2}, "blk.1.attn_qkv.weight has shape"),
    ("qwen35", {"qwen35.ssm.time_step_rank": 5}, "time_step_rank is 5"),
    ("qwen35", {"qwen35.ssm.group_count": 4}, "group_count is 4"),
    ("qwen35", {"blk.2.ssm_alpha.weight": None}, "ssm_alpha.weight is missing"),
    ("qwen3next", {"blk.0.ssm_a": ones(6) * np.nan}, "ssm_a holds a NaN"),
    ("kimi-linear", {"kimi-linear.kda.head_dim": 1 << 14}, "attn_q.weight has shape"),
    ("kimi-linear", {"blk.2.ssm_dt.bias": ones(2)}, "ssm_dt.bias has shape"),
    ("lfm2", {"lfm2.shortconv.l_cache": 3}, "shortconv.conv.weight has shape"),
    ("lfm2", {"token_embd_norm.weight": None}, "token_embd_norm.weight is missing"),
]


@pytest.mark.parametrize("name, changes, cause", MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_is_named(khipu, tmp_path, name, changes, cause):
    assert_mistake_named(khipu, tmp_path, name, changes, cause)


CONFIG_MISTAKES = [
    ("qwen3next", {"linear_num_key_heads": 4}, "linear_num_key_heads is 4"),
    ("qwen3next", {"linear_key_head_dim": 21}, "in_proj_qkvz.weight has shape"),
    ("qwen35moe", {"linear_num_value_heads": 4096}, "in_proj_qkv.weight has shape"),
    ("qwen35moe", {"layer_types": ["conv"] * 3}, "layer_types .* not supported"),
    ("kimi-linear", {"num_attention_heads": 4}, "num_attention_heads .* not supported"),
    ("kimi-linear", {"moe_router_activation_func": "softmax"}, "moe_router_activation_func .* not supported"),
    ("lfm2", {"layer_types": ["conv"]}, "layer_types .* array of 5"),
]


@pytest.mark.parametrize("name, config, cause", CONFIG_MISTAKES, ids=[mistake[2] for mistake in CONFIG_MISTAKES])
def test_a_bad_config_is_named(khipu, tmp_path, name, config, cause):
    message = khipu.error(*use(copy_checkpoint(name, tmp_path, config)))
    assert re.search(f"checkpoint.*{cause}", message), message
