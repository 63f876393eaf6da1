"""Mixtures of experts and latent attention, in the layouts of published files that the plain fixtures lack."""

import json
import re
import shutil

import gguf
import numpy as np
import pytest
from gguf_files import GgufFile, Type
from test_import import edited, imports, read_weights, use, write_weights
from test_models import assert_mistake_named, assert_same_bits, editable, gguf_of, ids_of, ones, rms
from tiny_models import EXACT, F32_CACHE, MODELS, VARIANTS, assert_matches, copy_checkpoint, errors, errors_of, logits


def assert_matches_silently(khipu, case, model):
    assert_matches(khipu, case, model)
    assert "warning" not in khipu(*use(model, "--import-type", "f16")).stderr


def test_llama4_matches_transformers_across_position_8192(khipu):
    edge = np.load(MODELS / "llama4" / "chunk-edge.npz")
    output = logits(khipu, gguf_of("llama4"), edge["ids"], *F32_CACHE, "-ub", 500)
    assert errors(output[-len(edge["output"]) :], edge["output"]).max() < EXACT


def test_chunks_give_the_same_bits_everywhere(khipu):
    ids = np.tile(ids_of("llama4"), 3)  # so that whole pages fall behind
    assert_same_bits(khipu, gguf_of("llama4"), ids, *VARIANTS["llama4:chunks"]["flags"].split())


def test_llama4_with_128_experts_has_no_head_norms(khipu, tmp_path):
    model = editable("llama4")
    model.keys["llama4.expert_count"] = 128
    for name, tensor in list(model.tensors.items()):
        if "_exps" in name or "gate_inp" in name:
            model.tensors[name] = np.resize(tensor, (128, *tensor.shape[1:]))  # the copies lose every tie
    assert_matches(khipu, "llama4:maverick", model.save(tmp_path / "maverick.gguf"))


def test_llama4_is_published_with_a_vision_model(khipu, tmp_path):
    def wrap(weights):
        others = {"vision_model.class_embedding": ones(4), "multi_modal_projector.linear_1.weight": ones(4, 4)}
        return {f"language_model.{name}": weight for name, weight in weights.items()} | others

    checkpoint = edited("llama4", tmp_path, wrap)
    # The first configs have a number for this flag.
    text = json.loads((checkpoint / "config.json").read_text()) | {"attn_temperature_tuning": 4}
    text |= VARIANTS["llama4:chunks"]["config"]
    (checkpoint / "config.json").write_text(json.dumps({"model_type": "llama4", "text_config": text}))
    assert_matches_silently(khipu, "llama4:chunks", checkpoint)


@pytest.mark.parametrize("name, model_type", [("deepseek2", "kimi_k2"), ("glm4moe", "glm4_moe")])
def test_draft_layers_are_skipped(khipu, tmp_path, name, model_type):
    checkpoint = copy_checkpoint(name, tmp_path, {"num_nextn_predict_layers": 1, "model_type": model_type})
    write_weights(checkpoint, read_weights(checkpoint) | {"model.layers.2.eh_proj.weight": ones(24, 48)})
    assert_matches_silently(khipu, name, checkpoint)

    model = editable(name)
    model.keys |= {f"{name}.block_count": 3, f"{name}.nextn_predict_layers": 1}
    model.tensors["blk.2.nextn.eh_proj.weight"] = ones(24, 48)
    assert_matches_silently(khipu, name, model.save(tmp_path / "drafts.gguf"))


def test_a_file_without_a_scoring_function_is_told_by_its_selection_bias(khipu, tmp_path):
    for name in ("deepseek2", "deepseek2-v2"):
        model = editable(name)
        model.keys.pop("deepseek2.expert_gating_func", None)
        assert_matches(khipu, name, model.save(tmp_path / f"{name}.gguf"))


def unabsorb(model, kind=Type.F32):
    """Into the layout of the files from before April 2025."""
    for key in ("key_length", "value_length"):
        model.keys[f"deepseek2.attention.{key}"] = model.keys.pop(f"deepseek2.attention.{key}_mla")
    model.keys["deepseek2.attention.head_count_kv"] = model.keys["deepseek2.attention.head_count"]
    for layer in range(2):
        keys, values = (model.tensors.pop(f"blk.{layer}.attn_{part}_b.weight") for part in "kv")
        both = np.concatenate([keys.swapaxes(1, 2), values], 1).reshape(-1, values.shape[-1])
        model.tensors[f"blk.{layer}.attn_kv_b.weight"] = gguf.quantize(both, kind)
        model.types[f"blk.{layer}.attn_kv_b.weight"] = kind
    return model


def test_an_old_file_with_whole_key_and_value_matrices_is_absorbed(khipu, tmp_path):
    assert_matches_silently(khipu, "deepseek2", unabsorb(editable("deepseek2")).save(tmp_path / "old.gguf"))


def with_latents_of_whole_blocks():
    """Dense, so that rounding cannot change a choice of experts."""
    model = editable("deepseek2-v2")
    sizes = {"kv_lora_rank": 64, "key_length": 96, "value_length": 64, "key_length_mla": 64, "value_length_mla": 10}
    model.keys |= {f"deepseek2.attention.{key}": size for key, size in sizes.items()}
    model.keys["deepseek2.rope.dimension_count"] = 32
    model.tensors |= {
        name.replace("blk.0.", "blk.1."): tensor for name, tensor in model.tensors.items() if "blk.0." in name
    }
    shapes = {"q": (128, 24), "kv_a_mqa": (96, 24), "k_b": (2, 64, 32), "v_b": (2, 10, 64)}
    random = np.random.default_rng(1)
    for layer in range(2):
        model.tensors[f"blk.{layer}.attn_kv_a_norm.weight"] = ones(64)
        for name, shape in shapes.items():
            model.tensors[f"blk.{layer}.attn_{name}.weight"] = random.standard_normal(shape, np.float32) / 8
    return model


def test_quantised_latents_add_only_their_rounding(khipu, tmp_path):
    ids = ids_of("deepseek2-v2")
    plain = with_latents_of_whole_blocks().save(tmp_path / "plain.gguf")
    old = unabsorb(with_latents_of_whole_blocks(), Type.Q8_0).save(tmp_path / "old.gguf")
    khipu("quantize", plain, tmp_path / "new.gguf", "Q8_0")
    assert GgufFile.read(tmp_path / "new.gguf").type_of("blk.1.attn_k_b.weight") == Type.Q8_0
    expected = logits(khipu, plain, ids, *F32_CACHE)
    for model, cache in [(old, "f32"), (tmp_path / "new.gguf", "f32"), (plain, "q8_0")]:
        assert 1e-4 < rms(errors(logits(khipu, model, ids, "-ctk", cache), expected)) < 0.03, model
        assert_same_bits(khipu, model, ids, "-ctk", cache)


def published_gpt_oss(folder):
    checkpoint = copy_checkpoint("gpt-oss", folder, {"quantization_config": {"quant_method": "mxfp4"}})
    shutil.copy(MODELS / "gpt-oss" / "hf-mxfp4" / "model.safetensors", checkpoint)
    return checkpoint


def test_mxfp4_experts_are_widened_for_a_float_import(khipu, tmp_path):
    assert_matches_silently(khipu, "gpt-oss", published_gpt_oss(tmp_path))


def test_mxfp4_experts_stay_as_they_are_in_a_quantised_import(khipu, tmp_path):
    assert np.median(errors_of(khipu, "gpt-oss", published_gpt_oss(tmp_path))) < 0.05
    ours, theirs = GgufFile.read(*imports(khipu)), editable("gpt-oss")
    experts = [name for name in theirs.tensors if name.endswith("_exps.weight")]
    assert [ours.type_of(name) for name in experts] == [Type.MXFP4] * 6
    for name in experts:
        np.testing.assert_array_equal(ours.floats(name), theirs.tensors[name], err_msg=name)
    for name in ("ffn_gate_inp.weight", "ffn_up_exps.bias", "attn_sinks.weight"):
        assert ours.type_of(f"blk.0.{name}") == Type.F32


def test_mxfp4_blocks_must_fit_their_scales(khipu, tmp_path):
    path = published_gpt_oss(tmp_path) / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(b"[3,64,1,16]", b"[3,32,2,16]"))
    assert re.search("gate_up_proj_blocks .* not a stack of MXFP4", khipu.error(*use(path)))


CONFIG_MISTAKES = [
    ("deepseek2", {"scoring_func": "sqrtsoftplus"}, "scoring_func .* not supported"),
    ("deepseek2", {"v_head_dim": 11}, "kv_b_proj.weight has shape"),
    ("deepseek2", {"n_routed_experts": 1 << 24}, r"experts\.12\.gate_proj.weight is missing"),
    ("deepseek2", {"n_group": 5}, "expert_group_count is 5"),
    ("deepseek2-v2", {"topk_method": "noaux_tc"}, "topk_method .* not supported"),
    ("gpt-oss", {"swiglu_limit": 10}, "swiglu_limit .* not supported"),
    ("gpt-oss", {"intermediate_size": 1 << 24}, "gate_up_proj_bias has shape"),
    ("llama4", {"no_rope_layers": [1, 0]}, "no_rope_layers .* array of 4"),
    ("smallthinker", {"moe_shared_primary_experts": 1}, "moe_shared_primary_experts .* not supported"),
]


@pytest.mark.parametrize("name, config, cause", CONFIG_MISTAKES, ids=[mistake[2] for mistake in CONFIG_MISTAKES])
def test_a_mistake_in_a_config_is_named(khipu, tmp_path, name, config, cause):
    message = khipu.error(*use(copy_checkpoint(name, tmp_path, config)))
    assert re.search(cause, message), message


FILE_MISTAKES = [
    ("deepseek2", {"expert_gating_func": 9}, "expert_gating_func is 9"),
    ("deepseek2", {"expert_group_count": 5}, "expert_group_count is 5"),
    ("deepseek2", {"expert_group_used_count": 5}, "expert_group_used_count is 5"),
    ("deepseek2", {"expert_used_count": 7}, "expert_used_count is 7"),
    ("deepseek2", {"expert_weights_scale": float("nan")}, "expert_weights_scale is nan"),
    ("deepseek2", {"attention.kv_lora_rank": 16000}, "attn_kv_a_mqa.weight has shape"),
    ("deepseek2", {"attention.value_length_mla": 16000}, "attn_v_b.weight has shape"),
    ("deepseek2", {"rope.dimension_count": 20}, "dimension_count is 20"),
    ("deepseek2", {"blk.1.exp_probs_b.bias": ones(11)}, "exp_probs_b.bias has shape"),
    ("deepseek2", {"blk.1.ffn_up_shexp.weight": None}, "ffn_up_shexp.weight is missing"),
    ("deepseek2", {"blk.0.ffn_up.weight": None}, "ffn_up.weight is missing"),
    ("glm4moe", {"blk.0.attn_q_norm.weight": None}, "attn_q_norm.weight is missing"),
    ("gpt-oss", {"blk.0.attn_sinks.weight": ones(3)}, "attn_sinks.weight has shape"),
    ("gpt-oss", {"blk.0.ffn_up_exps.bias": ones(32, 3)}, "ffn_up_exps.bias has shape"),
    ("llama4", {"attention.temperature_length": 0}, "temperature_length is 0"),
    ("smallthinker", {"attention.rope_pattern": [True]}, "rope_pattern .* array of 5"),
]


@pytest.mark.parametrize("name, changes, cause", FILE_MISTAKES, ids=[mistake[2] for mistake in FILE_MISTAKES])
def test_a_mistake_in_a_file_is_named(khipu, tmp_path, name, changes, cause):
    whole = {key if key.startswith("blk.") else f"{name}.{key}": value for key, value in changes.items()}
    assert_mistake_named(khipu, tmp_path, name, whole, cause)


def as_float8(weight, block):
    """Its codes, its scales, and what they stand for, by the E4M3 table of the OCP specification."""
    code = np.arange(127)
    table = np.where(code < 8, code / 8 * 2.0**-6, (1 + code % 8 / 8) * 2.0 ** (code // 8 - 7)).astype(np.float32)
    assert (table[1], table[-1]) == (2**-9, 448)
    random = np.random.default_rng(weight.size)
    scales = random.uniform(1e-4, 1e-3, -(-np.array(weight.shape) // block)).astype(np.float32)
    codes, signs = random.integers(127, size=weight.shape), random.integers(2, size=weight.shape)
    spread = scales.repeat(block[0], 0).repeat(block[1], 1)[: weight.shape[0], : weight.shape[1]]
    return (codes + 128 * signs).astype(np.uint8), scales, np.where(signs, -table[codes], table[codes]) * spread


def float8_checkpoint(folder, block, change=lambda weights: weights):
    """Returns it with the weights that it stands for."""
    checkpoint = copy_checkpoint("deepseek2", folder, {"quantization_config": {"quant_method": "fp8"}})
    weights, packed = read_weights(checkpoint), {}
    for name in filter(re.compile("_proj.*weight").search, weights):
        packed[name], scales, weights[name] = as_float8(weights[name], block)
        packed[f"{name}_scale_inv"] = scales.reshape(()) if scales.size == 1 else scales
    write_weights(checkpoint, change(weights | packed))
    return checkpoint, weights


@pytest.mark.parametrize("block", [(16, 8), (1, 128), (128, 128)])
def test_a_float8_checkpoint_is_decoded(khipu, tmp_path, block):
    checkpoint, weights = float8_checkpoint(tmp_path / "packed", block)
    assert "warning" not in khipu(*use(checkpoint, "--import-type", "f32")).stderr
    plain = edited("deepseek2", tmp_path, lambda _: weights)
    found, expected = (logits(khipu, path, [5, 6, 7], "--import-type", "f32") for path in (checkpoint, plain))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("scales", [ones(5, 3), ones(2, 3, 1), ones(99, 99), None])
def test_float8_scales_must_fit(khipu, tmp_path, scales):
    def change(weights):
        name = "model.layers.0.self_attn.o_proj.weight_scale_inv"
        return {key: value for key, value in (weights | {name: scales}).items() if value is not None}

    message = khipu.error(*use(float8_checkpoint(tmp_path, (16, 8), change)[0]))
    assert re.search("o_proj.weight has (shape .* do not fit|dtype F8_E4M3)", message), message
