"""What published Gemma files have that the fixtures lack, and the mistakes that only these families can make."""

import json
import os
import re

import numpy as np
import pytest
from gguf_files import GgufFile
from test_import import imports, read_weights, use, write_weights
from test_models import assert_same_bits, editable, gguf_of, ids_of
from tiny_models import assert_matches, copy_checkpoint, logits

WRAPPERS = [
    ("gemma3", "gemma3", "language_model.model.", ["vision_tower.", "multi_modal_projector."]),
    ("gemma3n", "gemma3n", "model.language_model.", ["model.audio_tower.", "model.embed_vision."]),
    ("gemma4", "gemma4", "model.language_model.", ["model.vision_tower.", "model.embed_audio."]),
    ("gemma4", "gemma4_unified", "model.language_model.", ["model.vision_embedder."]),
]


@pytest.mark.parametrize("name, model_type, prefix, others", WRAPPERS, ids=[wrapper[1] for wrapper in WRAPPERS])
def test_the_text_part_of_a_multimodal_checkpoint(khipu, tmp_path, name, model_type, prefix, others):
    checkpoint = copy_checkpoint(name, tmp_path)
    config = checkpoint / "config.json"
    config.write_text(json.dumps({"model_type": model_type, "text_config": json.loads(config.read_text())}))
    weights = {prefix + key.removeprefix("model."): value for key, value in read_weights(checkpoint).items()}
    write_weights(checkpoint, weights | {f"{part}proj.weight": np.ones((2, 2), np.float32) for part in others})
    assert "warning" not in khipu(*use(checkpoint, "--import-type", "f32")).stderr
    assert_matches(khipu, name, checkpoint)


def test_tokens_that_must_not_be_generated_are_imported(khipu, tmp_path):
    """llama.cpp's converter writes them for gemma4_unified."""
    checkpoint = copy_checkpoint("gemma4", tmp_path)
    (checkpoint / "generation_config.json").write_text(json.dumps({"suppress_tokens": [7, 290]}))
    khipu(*use(checkpoint, "--import-type", "f32"))
    assert GgufFile.read(imports(khipu)[0]).keys["tokenizer.ggml.suppress_tokens"] == [7, 290]


@pytest.mark.parametrize("name, layers", [("gemma2", 46), ("gemma3", 62)])
def test_the_27b_models_scale_scores_by_the_width_of_the_model(khipu, tmp_path, name, layers):
    model = editable(name)
    model.keys[f"{name}.block_count"] = layers
    first = {key.removeprefix("blk.0."): value for key, value in model.tensors.items() if key.startswith("blk.0.")}
    model.tensors |= {f"blk.{layer}.{key}": value for layer in range(layers) for key, value in first.items()}
    path = model.save(tmp_path / "deep.gguf")

    def scaled_for(width):
        return logits(khipu, path, range(9), "--override-kv", f"{name}.attention.scale=float:{width**-0.5}").tobytes()

    # The model is 24 wide, and has two heads of 16.
    assert logits(khipu, path, range(9)).tobytes() == scaled_for(24 / 2) != scaled_for(16)


def test_layers_that_read_a_window_of_another_give_the_same_bits_everywhere(khipu):
    assert_same_bits(khipu, gguf_of("gemma4"), np.tile(ids_of("gemma4"), 3))  # whole pages fall behind the window


def test_the_count_of_sharing_layers_may_be_a_float(khipu):
    assert_matches(khipu, "gemma3n", gguf_of("gemma3n"), "--override-kv", "gemma3n.attention.shared_kv_layers=float:2")


def test_layers_that_share_may_have_fused_projections(khipu, tmp_path):
    model = editable("gemma3n")
    for layer in range(5):
        parts = [model.tensors.pop(f"blk.{layer}.attn_{part}.weight") for part in "qkv"]
        model.tensors[f"blk.{layer}.attn_qkv.weight"] = np.concatenate(parts)
    assert_matches(khipu, "gemma3n", model.save(tmp_path / "fused.gguf"))


def test_an_import_has_the_unused_projections_that_llama_cpp_asks_for(khipu, tmp_path):
    checkpoint = copy_checkpoint("gemma3n", tmp_path)
    weights = read_weights(checkpoint)
    needed = {key: value for key, value in weights.items() if not re.search(r"\.[34]\.self_attn\.[kv]_", key)}
    assert len(needed) == len(weights) - 6
    write_weights(checkpoint, needed)
    assert_matches(khipu, "gemma3n", checkpoint)
    (imported,) = imports(khipu)
    assert GgufFile.read(imported).tensors.keys() == editable("gemma3n").tensors.keys()


def test_tokens_past_the_table_for_layers_get_its_first_row(khipu, tmp_path):
    """As in transformers. Gemma 3n's tokens for images and sound have no rows there."""
    key, ids = "per_layer_token_embd.weight", [5, 199, 200, 300]
    model = editable("gemma3n")
    short = model.tensors[key][:200].copy()
    model.tensors[key] = np.concatenate([short, np.tile(short[0], (101, 1))])
    expected = logits(khipu, model.save(tmp_path / "filled.gguf"), ids).tobytes()
    model.tensors[key] = short
    assert logits(khipu, model.save(tmp_path / "short.gguf"), ids).tobytes() == expected

    checkpoint = copy_checkpoint("gemma3n", tmp_path)
    write_weights(checkpoint, read_weights(checkpoint) | {"model.embed_tokens_per_layer.weight": short})
    assert logits(khipu, checkpoint, ids, "--import-type", "f32").tobytes() == expected
    assert GgufFile.read(imports(khipu)[0]).floats(key).shape == (301, 30)


# The fixture, the key or tensor to replace (None removes it), and what the error must say.
MISTAKES = [
    ("gemma2", "attn_logit_softcapping", -1.0, "attn_logit_softcapping is -1"),
    ("gemma2", "final_logit_softcapping", 1e-44, "final_logit_softcapping is 1e-44"),
    ("gemma2", "blk.1.post_ffw_norm.weight", None, "post_ffw_norm.weight is missing"),
    ("gemma3", "rope.freq_base_swa", 0.0, "freq_base_swa is 0"),
    ("gemma3", "attention.sliding_window_pattern", [True, False], "pattern .* array of 7"),
    ("gemma3n", "attention.shared_kv_layers", 5, "shared_kv_layers is 5"),
    ("gemma3n", "attention.shared_kv_layers", 1.5, "shared_kv_layers is 1.5"),
    ("gemma3n", "attention.shared_kv_layers", 4, "shared_kv_layers is 4, .* each type"),
    ("gemma3n", "altup.num_inputs", 1 << 20, "num_inputs is 1048576"),
    ("gemma3n", "altup.num_inputs", 1, "num_inputs is 1,"),
    ("gemma3n", "altup.active_idx", 4, "active_idx is 4"),
    ("gemma3n", "activation_sparsity_scale", [float("nan")] * 5, "activation_sparsity_scale .* -inf for dense"),
    ("gemma3n", "embedding_length_per_layer_input", 7, "per_layer_token_embd.weight has shape"),
    ("gemma4", "attention.key_length_swa", 16, "attn_q.weight has shape"),
    ("gemma4", "rope.dimension_count_swa", 10, "dimension_count_swa is 10"),
    ("gemma4", "blk.0.attn_v.weight", None, "blk.0.attn_v.weight is missing"),
    ("gemma4-moe", "blk.1.ffn_gate_inp.weight", None, "ffn_gate_inp.weight is missing"),
    ("gemma4-moe", "blk.1.ffn_gate_inp.scale", None, "ffn_gate_inp.scale is missing"),
]


@pytest.mark.parametrize("name, key, value, cause", MISTAKES, ids=[mistake[3] for mistake in MISTAKES])
def test_a_mistake_is_named(khipu, tmp_path, name, key, value, cause):
    model = editable(name)
    if value is None:
        del model.tensors[key]
    else:
        model.keys[f"{model.keys['general.architecture']}.{key}"] = value
    message = khipu.error("logits", "-m", model.save(tmp_path / "wrong.gguf"), "--ids", 1, "-o", os.devnull)
    assert re.search(f"wrong.gguf: .*{cause}", message), message


REFUSED = [
    ("gemma2", "use_bidirectional_attention", True),
    ("gemma2", "hidden_activation", "gelu"),
    ("gemma3", "layer_types", ["chunked_attention"] * 7),
    ("gemma3", "rope_parameters", {"sliding_attention": {"rope_type": "linear", "factor": 2}, "full_attention": {}}),
    ("gemma3n", "num_kv_shared_layers", 5),
    ("gemma3n", "activation_sparsity_pattern", [1.0] * 5),
    ("gemma3n", "altup_correct_scale", False),
    ("gemma4", "use_bidirectional_attention", "all"),
    ("gemma4-moe", "top_k_experts", 6),
]


@pytest.mark.parametrize("name, key, value", REFUSED, ids=[f"{name} {key}" for name, key, _ in REFUSED])
def test_a_config_that_cannot_be_followed_is_refused(khipu, tmp_path, name, key, value):
    assert f"config.json: {key}" in khipu.error(*use(copy_checkpoint(name, tmp_path, {key: value})))
