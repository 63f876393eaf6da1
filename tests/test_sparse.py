"""Models that choose or compress their rows: other layouts of their checkpoints, long texts, and damaged files."""

import os
import re
import shutil

import numpy as np
import pytest
from gguf_files import GgufFile, Type
from test_import import imports, use
from test_models import assert_mistake_named, assert_same_bits, editable, gguf_of, ids_of, ones, rms
from tiny_models import MODELS, assert_matches, copy_checkpoint, errors_of

SPARSE = ["deepseek32", "glm-dsa", "dots3note", "minimax-m3", "qwen4exp", "glm5-next", "deepseek4", "deepseek41"]


@pytest.mark.parametrize("saved", sorted(MODELS.glob("*/hf-saved")), ids=lambda path: path.parent.name)
def test_a_checkpoint_may_be_as_transformers_saves_it(khipu, tmp_path, saved):
    checkpoint = shutil.copytree(saved, copy_checkpoint(saved.parent.name, tmp_path), dirs_exist_ok=True)
    assert "warning" not in khipu(*use(checkpoint, "--import-type", "f32")).stderr
    assert_matches(khipu, saved.parent.name, checkpoint)


@pytest.mark.parametrize("name", ["deepseek4", "deepseek41"])
def test_four_bit_experts_are_imported_without_loss(khipu, name):
    assert np.median(errors_of(khipu, name, MODELS / name / "hf")) < 0.05
    ours, theirs = GgufFile.read(*imports(khipu)), GgufFile.read(gguf_of(name))
    assert ours.types["blk.1.ffn_down_exps.weight"] == Type.MXFP4
    np.testing.assert_array_equal(
        ours.floats("blk.1.ffn_down_exps.weight"), theirs.floats("blk.1.ffn_down_exps.weight")
    )


@pytest.mark.parametrize("name", SPARSE)
def test_a_long_text_gives_the_same_bits_everywhere(khipu, name):
    assert_same_bits(khipu, gguf_of(name), np.random.default_rng(1).integers(290, size=1100))


@pytest.mark.parametrize("name", SPARSE)
def test_reading_every_row_would_not_pass(khipu, name):
    """So the fixtures do test the choice."""
    assert rms(errors_of(khipu, name, gguf_of(name), "--override-kv", f"{name}.attention.indexer.top_k=int:400")) > 0.02


@pytest.mark.parametrize("name", SPARSE)
def test_scratch_does_not_grow_with_the_context(khipu, name):
    def scratch(length):
        return re.search(r"scratch.* (\d+) bytes", khipu("inspect", "-m", gguf_of(name), "-c", length).stdout)[1]

    assert scratch(1024) == scratch(1 << 20)


def test_a_compressed_row_takes_a_share_of_a_token(khipu):
    """A row and an index key of F16 for 4 tokens, and room for a row in each page of 64."""

    def rows(length):
        text = khipu("inspect", "-m", gguf_of("deepseek4"), "-c", length).stdout
        return int(re.search(r"(\d+) bytes", text.partition("Memory for")[2].splitlines()[2])[1])

    assert (rows(8192) - rows(4096)) / 4096 == (20 + 12) * 2 / 4 + 1


def test_glm_files_without_the_pattern_are_told_by_their_context(khipu, tmp_path):
    model = editable("glm-dsa")
    del model.keys["glm-dsa.attention.indexer.types"]
    flags = ["--ids", ",".join(map(str, ids_of("glm-dsa"))), "-o", os.devnull]
    assert "blk.2.indexer" in khipu.error("logits", "-m", model.save(tmp_path / "5.gguf"), *flags)
    model.keys["glm-dsa.context_length"] = 1 << 20
    model.tensors |= {name.replace("blk.1", "blk.2"): one for name, one in model.tensors.items() if "1.indexer" in name}
    assert "warning" not in khipu("logits", "-m", model.save(tmp_path / "5.2.gguf"), *flags).stderr


MISTAKES = [
    ("deepseek32", {"deepseek32.attention.indexer.top_k": 1 << 20}, "top_k is 1048576"),
    ("deepseek32", {"blk.1.indexer.attn_k.weight": None}, "indexer.attn_k.weight is missing"),
    ("glm-dsa", {"glm-dsa.attention.indexer.types": [True]}, "types .* array of 4"),
    ("minimax-m3", {"minimax-m3.attention.indexer.local_blocks": 9}, "local_blocks is 9"),
    ("glm5-next", {"glm5-next.attention.indexer.top_k": 3}, "at least a group of 4"),
    ("glm5-next", {"glm5-next.kda.gate_lower_bound": 2.0}, "a negative number"),
    ("glm5-next", {"glm5-next.hyper_connection.count": 99}, "count is 99"),
    ("qwen4exp", {"qwen4exp.ple.head_offsets": [0]}, "head_offsets .* array of 4"),
    ("deepseek4", {"deepseek4.attention.compress_ratios": [0, -4, 128]}, "compress_ratios"),
    ("deepseek4", {"blk.0.ffn_gate_tid2eid.weight": ones(301, 2)}, "tid2eid.weight has type F32"),
    ("deepseek41", {"deepseek41.attention.kv_source_layers": [1]}, "each change of ratio"),
    ("deepseek41", {"deepseek41.attention.indexer.source_layers": [1]}, "the layers that make rows"),
]


@pytest.mark.parametrize("name, changes, cause", MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_is_named(khipu, tmp_path, name, changes, cause):
    assert_mistake_named(khipu, tmp_path, name, changes, cause)


@pytest.mark.parametrize(
    "name, tensor, values, cause",
    [
        ("deepseek4", "blk.0.ffn_gate_tid2eid.weight", np.full((301, 2), 3, np.int32), "expert 3 of 3"),
        ("qwen4exp", "per_layer_token_embd.weight", ones(40, 5), "in a table of 40"),
    ],
)
def test_an_index_past_its_table_is_refused(khipu, tmp_path, name, tensor, values, cause):
    model = editable(name)
    model.tensors[tensor] = values
    assert cause in khipu.error(*use(model.save(tmp_path / "wrong.gguf")))
