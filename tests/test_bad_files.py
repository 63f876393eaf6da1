"""Model files as a broken download or a buggy converter leaves them, and unusual ones that are sound."""

import os
import re
import shutil
import struct

import gguf
import numpy as np
import pytest
from conftest import FIXTURES
from gguf_files import GgufFile

SOUND = FIXTURES / "models" / "llama" / "model.gguf"
NAME = "my-download.gguf"
TENSOR = "blk.1.ffn_up.weight"
REMEDY = r"[.:;] (Download|Convert|Update|Use|Run|Check|Name|Rename|Give)\b"


def refusal(khipu, path):
    """Through `run`, which needs the whole file: keys, tensors and vocabulary."""
    message = khipu.error("run", "-m", path, "-no-cnv", "-p", "knots", "-n", 1, "-t", 1)
    assert "out of memory" not in message
    assert message.isprintable()
    return message


def patch(after, skip, layout, *values):
    """Overwrites what lies `skip` bytes past the first occurrence of `after`."""

    def damage(data):
        at, new = data.index(after.encode()) + len(after) + skip, struct.pack(layout, *values)
        return data[:at] + new + data[at + len(new) :]

    return damage


def cut(after, skip):
    return lambda data: data[: data.index(after.encode()) + skip]


# After a matrix's name come its rank (4 bytes), two sizes (16), its type (4) and its offset (8).
DAMAGE = {
    "empty": (lambda _: b"", "it is empty"),
    "error page": (lambda _: b"<!DOCTYPE html>\n<html><body><h1>403 Forbidden</h1></body></html>\n", "error page"),
    "lfs pointer": (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 9\n" % 7, "LFS"),
    "only zeros": (lambda data: bytes(len(data)), "zeros"),
    "pickle": (lambda _: b"PK\x03\x04" + bytes(60), "PyTorch"),
    "older format": (lambda data: b"tjgg" + data[4:], "GGML"),
    "safetensors": (lambda _: (SOUND.parent / "hf" / "model.safetensors").read_bytes(), "safetensors"),
    "cut in the header": (lambda data: data[:14], "the header runs past the end"),
    "cut in the vocabulary": (cut("tokenizer.ggml.tokens", 500), "tokenizer.ggml.tokens .* past the end"),
    "cut in the tensor list": (cut(TENSOR, 5), "name of tensor .* past the end"),
    "cut before the weights": (lambda data: data[: gguf.GGUFReader(SOUND).data_offset], "tensor .* past the end"),
    "cut in the weights": (lambda data: data[: len(data) // 2], "tensor .* past the end"),
    "last byte missing": (lambda data: data[:-1], "tensor .* past the end"),
    "first version": (patch("GGUF", 0, "<I", 1), "version 1,"),
    "future version": (patch("GGUF", 0, "<I", 77), "version 77"),
    "big-endian": (patch("GGUF", 0, ">I", 3), "big-endian"),
    "absurd tensor count": (patch("GGUF", 4, "<Q", 1 << 40), "1099511627776 tensors"),
    "absurd key count": (patch("GGUF", 12, "<Q", 1 << 40), "1099511627776 keys"),
    "absurd string length": (patch("general.architecture", 4, "<Q", 2**64 - 1), "general.architecture"),
    "absurd array length": (patch("tokenizer.ggml.tokens", 8, "<Q", 1 << 29), "tokenizer.ggml.tokens"),
    "unknown value type": (patch("general.architecture", 0, "<I", 13), "general.architecture .* type 13"),
    "nested array": (patch("tokenizer.ggml.tokens", 4, "<I", 9), "array of arrays"),
    "repeated key": (lambda data: data.replace(b"ggml.merges", b"ggml.tokens"), "tokens occurs twice"),
    "repeated tensor": (lambda data: data.replace(b"blk.0.ffn_up", b"blk.1.ffn_up"), f"{TENSOR} occurs twice"),
    "absurd rank": (patch(TENSOR, 0, "<I", 1000), f"{TENSOR} has 1000 axes"),
    "absurd tensor size": (patch(TENSOR, 4, "<QQ", 1 << 40, 1 << 40), f"{TENSOR} has the impossible size"),
    "negative tensor size": (patch(TENSOR, 4, "<q", -1), f"{TENSOR} has the impossible size"),
    "partial blocks": (patch(TENSOR, 4, "<QQI", 33, 1, 8), f"{TENSOR} .* not whole Q8_0 blocks"),
    "unknown tensor type": (patch(TENSOR, 20, "<I", 222), f"{TENSOR} has type 222, which is not supported"),
    "integer weights": (patch(TENSOR, 20, "<I", 24), f"{TENSOR} has type I8, which is not supported"),
    "tensor past the end": (patch(TENSOR, 24, "<Q", 2**64 - 32), f"{TENSOR} runs past the end"),
    "misaligned tensor": (patch(TENSOR, 24, "<Q", 2), f"{TENSOR} does not start at a multiple"),
    "overlapping tensors": (patch(TENSOR, 24, "<Q", 32), f"{TENSOR} overlaps"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damaged_bytes_are_refused(khipu, tmp_path, case):
    damage, cause = DAMAGE[case]
    (tmp_path / NAME).write_bytes(damage(SOUND.read_bytes()))
    assert re.search(f"{NAME}.*{cause}.*{REMEDY}", refusal(khipu, tmp_path / NAME))


# Keys and tensors to replace (None removes one), and what the error must name.
MISTAKES = {
    "missing tensor": ({TENSOR: None}, TENSOR),
    "wrong tensor shape": ({TENSOR: np.zeros((5, 32), np.float32)}, TENSOR),
    "missing key": ({"llama.embedding_length": None}, "embedding_length"),
    "key of the wrong type": ({"llama.block_count": "two"}, "block_count"),
    "odd alignment": ({"general.alignment": 0}, "general.alignment"),
    "unknown architecture": ({"general.architecture": "vicugna9"}, "vicugna9"),
    "escapes in the architecture": ({"general.architecture": "\x1b[2Jllama"}, "2Jllama"),
    "unknown pre-tokenizer": ({"tokenizer.ggml.pre": "guanaco7"}, "guanaco7"),
    "escapes in the pre-tokenizer": ({"tokenizer.ggml.pre": "\x1b[2Jguanaco"}, "2Jguanaco"),
    "zero heads": ({"llama.attention.head_count": 0}, "head_count"),
    "zero key heads": ({"llama.attention.head_count_kv": 0}, "head_count_kv"),
    "absurd layer count": ({"llama.block_count": 1 << 30}, r"block_count|blk\.2\."),
    "absurd width": ({"llama.embedding_length": 1 << 30}, "embedding_length|token_embd"),
    "too few token types": ({"tokenizer.ggml.token_type": [1, 1, 1]}, "token_type"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_converter_mistakes_are_refused(khipu, tmp_path, case):
    changes, cause = MISTAKES[case]
    model = GgufFile.read(SOUND)
    for name, value in changes.items():
        table = model.tensors if name in model.tensors else model.keys
        table[name] = value
        if value is None:
            del table[name]
    message = refusal(khipu, model.save(tmp_path / NAME))
    assert NAME in message
    assert re.search(cause, message)


# What befalls the first two shards, which gives the path to open, and what the error must then say.
SHARD_FATES = {
    "missing": (lambda first, second: second.unlink() or first, "00002-of-.* is missing"),
    "cut": (lambda first, second: os.truncate(second, second.stat().st_size // 2) or first, "00002-of-.* is damaged"),
    "copy of the first": (lambda first, second: shutil.copy(first, second) and first, "00002-of-.* is damaged"),
    "second named": (lambda first, second: second, "is shard 2 of .* Name the first"),
    "first renamed": (lambda first, second: first.rename(first.with_name(NAME)), "Rename it to end in -00001-of-"),
}


@pytest.mark.parametrize("case", SHARD_FATES)
def test_a_bad_shard_is_named(khipu, tmp_path, case):
    fate, cause = SHARD_FATES[case]
    GgufFile.read(SOUND).save(tmp_path / NAME, split_max_tensors=8)
    assert re.search(cause, refusal(khipu, fate(*sorted(tmp_path.iterdir())[:2])))


@pytest.mark.parametrize("make", [lambda _: None, os.mkdir, os.mkfifo], ids=["nothing", "an empty folder", "a pipe"])
def test_a_path_that_is_no_file_is_named(khipu, tmp_path, make):
    make(tmp_path / NAME)
    assert NAME in refusal(khipu, tmp_path / NAME)


@pytest.mark.parametrize("size", [0, 100, -1])
def test_a_cut_checkpoint_is_named_and_not_imported(khipu, tmp_path, size):
    weights = shutil.copytree(SOUND.parent / "hf", tmp_path / "hf") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:size])
    assert re.search(f"model.safetensors .*{REMEDY}", refusal(khipu, weights.parent))
    assert not list(khipu.cache.rglob("*.gguf*"))


def with_unused_tensors(model, folder):
    model.tensors |= {"v.patch_embd.weight": np.ones((32, 32), np.float32), "table": np.ones(8, np.int64)}
    return model.save(folder / NAME)


def as_version_2(model, folder):
    (folder / NAME).write_bytes(patch("GGUF", 0, "<I", 2)(SOUND.read_bytes()))
    return folder / NAME


def linked_shard(model, folder):
    (folder / "link").symlink_to(model.save(folder / NAME, split_max_tensors=8))
    return folder / "link"


VARIANTS = {
    "unused tensors": with_unused_tensors,
    "version 2": as_version_2,
    "alignment 1": lambda model, folder: model.save(folder / NAME, alignment=1),
    "alignment 8": lambda model, folder: model.save(folder / NAME, alignment=8),
    "alignment 4096": lambda model, folder: model.save(folder / NAME, alignment=4096),
    "shards": lambda model, folder: model.save(folder / NAME, split_max_tensors=8),
    "a first shard of keys": lambda model, folder: model.save(folder / NAME, small_first_shard=True),
    "a link to the first shard": linked_shard,
    "spaces and non-ASCII": lambda model, folder: model.save(folder / "mój model 模型 (1).gguf"),
    "no suffix": lambda model, folder: model.save(folder / "sha256-0a1b2c"),
}


@pytest.mark.parametrize("case", VARIANTS)
def test_sound_variants_give_the_originals_logits(khipu, tmp_path, case):
    logits = []
    for path in (SOUND, VARIANTS[case](GgufFile.read(SOUND), tmp_path)):
        khipu("logits", "-m", path, "--ids", "5,17,42,9", "-o", tmp_path / "logits.npy")
        logits.append(np.load(tmp_path / "logits.npy"))
    assert logits[0].std() > 0
    np.testing.assert_array_equal(logits[1], logits[0])
