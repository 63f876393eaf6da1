"""`khipu inspect`."""

import re

import numpy as np
import pytest
from conftest import FIXTURES
from gguf_files import GgufFile

LLAMA = FIXTURES / "models" / "llama" / "model.gguf"


def words(run):
    return " ".join(run.stdout.split())


def memory(run, label):
    return int(re.search(rf"^ +{label} .* (\d+) bytes", run.stdout, re.MULTILINE)[1])


def test_every_key_and_tensor_is_listed(khipu):
    model, run = GgufFile.read(LLAMA), khipu("inspect", "-m", LLAMA)
    assert all(f" {key} " in words(run) for key in model.keys)
    assert f"llama.block_count u32 {model.keys['llama.block_count']} " in words(run)
    for name in model.tensors:
        assert f" {name} {model.type_of(name).name} {list(model.floats(name).shape[::-1])} " in words(run)
    assert memory(run, "weights") == sum(tensor.nbytes for tensor in model.tensors.values())


@pytest.mark.parametrize(("types", "bytes_per_pair"), [([], 4), (["-ctk", "f32", "-ctv", "q8_0"], 4 + 34 / 32)])
def test_the_cache_is_sized_by_length_and_types(khipu, types, bytes_per_pair):
    model = GgufFile.read(LLAMA)
    channels = sum(len(tensor) for name, tensor in model.tensors.items() if name.endswith("attn_k.weight"))
    # Far more than could be allocated.
    run = khipu("inspect", LLAMA, "-c", 2**28, *types)
    assert memory(run, "keys and values") == 2**28 * channels * bytes_per_pair


def test_a_window_stops_growing(khipu):
    window = ["--override-kv", "llama.attention.sliding_window=int:1000"]
    short, long = (khipu("inspect", LLAMA, "-c", length, *window) for length in (4096, 2**20))
    per_token = memory(khipu("inspect", LLAMA, "-c", 4096), "keys and values") / 4096
    assert 1000 * per_token <= memory(short, "windows") == memory(long, "windows") < 1500 * per_token
    assert memory(long, "total") == sum(memory(long, part) for part in ("weights", "windows", "scratch"))


def test_scratch_follows_the_step_size(khipu):
    small, large = (memory(khipu("inspect", LLAMA, "-c", 4096, "-ub", step), "scratch") for step in (16, 2048))
    assert 0 < small < large


def test_a_model_that_cannot_run_is_still_shown(khipu, tmp_path):
    model = GgufFile({"general.architecture": "vicugna9"}, {"table": np.zeros((3, 4), np.int32)})
    run = khipu("inspect", model.save(tmp_path / "m.gguf"))
    assert "table I32 [4, 3] 48 B" in words(run)
    assert "Memory" not in run.stdout
    assert "vicugna9" in run.stderr


def test_a_vocabulary_is_cut_short_unless_asked_for(khipu, tmp_path):
    tokens = [f"token{index}" for index in range(1000)]
    path = GgufFile({"general.architecture": "llama", "tokenizer.ggml.tokens": tokens}, {}).save(tmp_path / "v.gguf")
    run = khipu("inspect", path)
    assert 'array of 1000 string ["token0", "token1",' in words(run)
    assert "token999" not in run.stdout
    assert not run.stderr
    assert '"token999"]' in khipu("inspect", path, "--full").stdout


def test_text_in_a_file_cannot_steer_the_terminal(khipu, tmp_path):
    text = "\x1b]0;title\x07\r\u009b2J\u202e"
    model = GgufFile({"general.architecture": text, text: [text]}, {text: np.zeros(4, np.float32)})
    path = model.save(tmp_path / "m.gguf")
    for command in (["inspect", path], ["quantize", "--dry-run", path, "Q8_0"]):
        run = khipu(*command, text=False)
        assert rb"\x1b]0;title\x07\x0d\xc2\x9b2J" in run.stdout
        assert re.fullmatch(rb"[\n -~]*", run.stdout + run.stderr)
