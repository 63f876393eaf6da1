"""Safetensors checkpoints are imported once, to the file that llama.cpp's converter would write."""

import json
import os
import pty
import re
import shutil
import subprocess

import gguf
import numpy as np
import pytest
from gguf_files import GgufFile, Type
from tiny_models import MODELS, NAMES, VARIANTS, assert_matches, copy_checkpoint, errors_of

DTYPES = {"F32": np.float32, "F16": np.float16, "I8": np.int8, "F8_E4M3": np.uint8}


def imports(khipu):
    return sorted(path for path in khipu.cache.rglob("*") if path.is_file())


def use(checkpoint, *flags):
    return ["logits", "-m", checkpoint, "--ids", 1, "-o", os.devnull, "-t", 1, *flags]


def read_weights(checkpoint):
    """As float32, from the fixtures' bfloat16."""
    data = (checkpoint / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    weights = {}
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") == "BF16":
            halves = np.frombuffer(data[start:][slice(*entry["data_offsets"])], np.uint16)
            weights[name] = (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    return weights


def write_weights(checkpoint, weights):
    header, data = {}, b""
    for name, weight in weights.items():
        (dtype,) = (key for key in DTYPES if DTYPES[key] == weight.dtype)
        header[name] = {"dtype": dtype, "shape": weight.shape, "data_offsets": [len(data), len(data) + weight.nbytes]}
        data += weight.tobytes()
    text = json.dumps(header).encode()
    (checkpoint / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


def edited(name, folder, change):
    checkpoint = copy_checkpoint(name, folder)
    write_weights(checkpoint, change(read_weights(checkpoint)))
    return checkpoint


def fuse_as_the_converter(ours, theirs):
    """Since November 2026 it joins these pairs, and llama.cpp loads both forms."""
    pairs = {"attn_qkv_gate": ("attn_qkv", "attn_gate"), "ssm_beta_alpha": ("ssm_beta", "ssm_alpha")}
    pairs |= {f"hc_{block}_down_inject": (f"hc_{block}_down", f"hc_{block}_inject") for block in ("attn", "ffn")}
    for name in theirs.tensors:
        if (fused := name.split(".")[-2]) in pairs:
            ours.tensors[name] = np.concatenate([ours.tensors.pop(name.replace(fused, part)) for part in pairs[fused]])


@pytest.mark.parametrize("name", NAMES)
def test_a_family_matches_transformers_and_the_converter(khipu, name):
    assert "warning" not in khipu(*use(MODELS / name / "hf", "--import-type", "f32")).stderr
    assert_matches(khipu, name, MODELS / name / "hf")
    paths = (*imports(khipu), MODELS / name / "model.gguf")
    ours, theirs = map(GgufFile.read, paths)
    fuse_as_the_converter(ours, theirs)
    assert ours.tensors.keys() == theirs.tensors.keys()
    for tensor in theirs.tensors:
        np.testing.assert_allclose(ours.floats(tensor), theirs.floats(tensor), rtol=1e-6, err_msg=tensor)
    our_fields, their_fields = (gguf.GGUFReader(path).fields for path in paths)
    for key in theirs.keys:
        if key.startswith(theirs.keys["general.architecture"]):
            assert (ours.keys[key], our_fields[key].types) == (pytest.approx(theirs.keys[key]), their_fields[key].types)


@pytest.mark.parametrize("case", [case for case in VARIANTS if VARIANTS[case]["importable"]])
def test_a_config_means_what_it_does_to_transformers(khipu, tmp_path, case):
    variant = VARIANTS[case]
    assert_matches(khipu, case, copy_checkpoint(case.partition(":")[0], tmp_path, variant["config"], variant["absent"]))


@pytest.mark.parametrize("name", ["llama-moe", "qwen3moe"])
def test_experts_may_be_fused(khipu, tmp_path, name):
    checkpoint = copy_checkpoint(name, tmp_path)
    shutil.copy(MODELS / name / "hf-fused" / "model.safetensors", checkpoint)
    assert any(key.endswith("experts.gate_up_proj") for key in read_weights(checkpoint))
    assert_matches(khipu, name, checkpoint)


def renamed(pattern, replacement):
    return lambda weights: {re.sub(pattern, replacement, name): weight for name, weight in weights.items()}


SAME_MODEL = {
    "F32": ("gpt2", lambda weights: weights),
    "F16": ("gpt2", lambda weights: {name: weight.astype(np.float16) for name, weight in weights.items()}),
    "a prefix": ("gpt2", renamed("^", "transformer.")),
    "no prefix": ("bloom", renamed("^transformer.", "")),
    "a base model": ("qwen3", renamed("^model.", "")),
    "the head twice": ("qwen3", lambda weights: weights | {"lm_head.weight": weights["model.embed_tokens.weight"]}),
    "the head alone": ("qwen3", renamed("model.embed_tokens", "lm_head")),
    "a buffer": ("llama", lambda weights: weights | {"model.layers.0.self_attn.rotary_emb.inv_freq": np.float32([1])}),
    "the newer wrapper": (
        "mistral3-wrapper",
        renamed(
            r"^language_model\.(model\.(.*)|(lm_head.*))", lambda match: match[3] or f"model.language_model.{match[2]}"
        ),
    ),
}


@pytest.mark.parametrize("case", SAME_MODEL)
def test_other_ways_to_save_a_model_give_the_same_tensors(khipu, tmp_path, case):
    name, change = SAME_MODEL[case]
    checkpoint = edited(name, tmp_path, change)
    assert "warning" not in khipu(*use(checkpoint, "--import-type", "f32")).stderr
    assert_matches(khipu, name, checkpoint)
    assert GgufFile.read(*imports(khipu)).tensors.keys() == GgufFile.read(MODELS / name / "model.gguf").tensors.keys()


def test_a_head_that_differs_is_kept_although_the_config_ties_it(khipu, tmp_path):
    assert_matches(khipu, "llama", copy_checkpoint("llama", tmp_path, {"tie_word_embeddings": True}))


def test_an_unknown_tensor_only_warns(khipu, tmp_path):
    checkpoint = edited("llama", tmp_path, lambda weights: weights | {"value_head.weight": np.float32([1])})
    assert re.search("warning.*value_head.weight", khipu(*use(checkpoint)).stderr)


def test_the_default_type_is_q8_0(khipu):
    assert np.sqrt(np.mean(errors_of(khipu, "llama", MODELS / "llama" / "hf") ** 2)) < 0.05
    model = GgufFile.read(*imports(khipu))
    assert {(model.tensors[name].ndim, model.type_of(name)) for name in model.tensors} == {
        (1, Type.F32),
        (2, Type.Q8_0),
    }


CONFIG_MISTAKES = [
    ("llama", {"model_type": "vicugna"}, "model_type .*vicugna.* not supported.* qwen2"),
    ("llama", {"quantization_config": {"quant_method": "gptq"}}, "already quantised.*gptq"),
    ("llama", {"hidden_act": "relu"}, "hidden_act .* not supported"),
    ("llama", {"rope_scaling": {"rope_type": "xpos"}}, "rope_scaling.rope_type .* not supported"),
    ("llama", {"rope_scaling": {"type": "yarn", "factor": 2, "truncate": False}}, "truncate .* not supported"),
    ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor .* not supported"),
    ("llama", {"num_hidden_layers": 1 << 30}, "num_hidden_layers is 1073741824"),
    ("llama", {"num_hidden_layers": 3}, r"layers\.2\..* is missing"),
    ("llama", {"num_attention_heads": 0}, "num_attention_heads is 0"),
    ("llama", {"num_attention_heads": 6}, "q_proj.weight has shape"),
    ("llama", {"hidden_size": "wide"}, "hidden_size"),
    ("llama", {"intermediate_size": 95}, "ffn_gate.weight has shape"),
    ("qwen3", {"tie_word_embeddings": False}, "lm_head.weight is missing"),
    ("qwen3moe", {"num_local_experts": 1 << 24}, r"experts\.7\..* is missing"),
    ("phi3", {"rope_scaling": {"type": "longrope", "long_factor": [1]}}, "long_factor .* 12 items"),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer_idx .* not supported"),
    ("bloom", {"apply_residual_connection_post_layernorm": True}, "post_layernorm .* not supported"),
]


@pytest.mark.parametrize("name, config, cause", CONFIG_MISTAKES, ids=[mistake[2] for mistake in CONFIG_MISTAKES])
def test_a_bad_config_is_named_and_leaves_nothing(khipu, tmp_path, name, config, cause):
    message = khipu.error(*use(copy_checkpoint(name, tmp_path, config)))
    assert re.search(f"checkpoint.*{cause}", message), message
    assert list(khipu.cache.glob("imports/*")) == []


def test_advice_on_sampling_becomes_the_keys_that_the_converter_writes(khipu, tmp_path):
    checkpoint = copy_checkpoint("llama", tmp_path)
    advice = {"temperature": 0.6, "top_k": 20, "top_p": 1, "min_p": None, "mirostat": "yes"}
    (checkpoint / "generation_config.json").write_text(json.dumps(advice))
    assert "general.sampling.mirostat is left out" in khipu(*use(checkpoint)).stderr
    fields = gguf.GGUFReader(*imports(khipu)).fields
    found = {key: (field.contents(), field.types[0].name) for key, field in fields.items() if ".sampling." in key}
    names = gguf.Keys.General
    assert found == {
        names.SAMPLING_TEMP: (pytest.approx(0.6), "FLOAT32"),
        names.SAMPLING_TOP_K: (20, "INT32"),
        names.SAMPLING_TOP_P: (1, "FLOAT32"),
    }


def test_integer_weights_are_refused(khipu, tmp_path):
    checkpoint = edited("llama", tmp_path, lambda weights: {name: np.int8(weight) for name, weight in weights.items()})
    assert re.search("dtype I8, which is not supported", khipu.error(*use(checkpoint)))


def imported_anew(khipu, *arguments):
    return "importing" in khipu(*use(*arguments)).stderr


def test_an_import_is_made_once_for_each_type(khipu, tmp_path):
    checkpoint = copy_checkpoint("llama", tmp_path)
    assert imported_anew(khipu, checkpoint)
    (checkpoint / "notes.json").write_text("{}")
    (tmp_path / "link").symlink_to(checkpoint)
    for spelling in (checkpoint, f"{checkpoint}/", checkpoint / "model.safetensors", tmp_path / "link"):
        assert not imported_anew(khipu, spelling)
    assert imported_anew(khipu, checkpoint, "--import-type", "f16")
    assert not imported_anew(khipu, checkpoint)
    assert len(imports(khipu)) == 2


def test_a_change_to_any_source_replaces_the_import(khipu, tmp_path):
    checkpoint = copy_checkpoint("qwen2", tmp_path)
    assert imported_anew(khipu, checkpoint)
    for path in checkpoint.iterdir():
        before = path.stat()
        path.write_bytes(path.read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert imported_anew(khipu, checkpoint), path.name
        assert len(imports(khipu)) == 1


def test_a_damaged_import_and_a_killed_one_are_replaced(khipu):
    khipu(*use(MODELS / "llama" / "hf"))
    (path,) = imports(khipu)
    sound = path.read_bytes()
    path.write_bytes(sound[:-100])
    path.with_suffix(".partial").write_bytes(sound[:100])
    khipu(*use(MODELS / "llama" / "hf"))
    assert [one.read_bytes() for one in imports(khipu)] == [sound]


def test_processes_that_start_together_import_once(khipu):
    command = khipu.command(*use(MODELS / "llama" / "hf"))
    runs = [subprocess.Popen(command, env=khipu.variables(), stderr=subprocess.PIPE, text=True) for _ in range(6)]
    logs = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 6, logs
    assert sum("importing hf" in log for log in logs) == len(imports(khipu)) == 1


def test_a_cache_that_cannot_be_written_is_named(khipu):
    khipu.cache.write_text("a file, not a folder")
    assert re.search(f"{khipu.cache}.*KHIPU_CACHE", khipu.error(*use(MODELS / "llama" / "hf")))


def test_a_terminal_shows_progress(khipu):
    screen, terminal = pty.openpty()
    khipu(*use(MODELS / "llama" / "hf"), stderr=terminal)
    shown = os.read(screen, 1 << 16)
    os.close(terminal)
    os.close(screen)
    assert re.search(rb"importing hf as Q8_0.*\r +\d+%", shown, re.DOTALL)
