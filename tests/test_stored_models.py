"""`khipu models` lists and removes downloads and imports."""

import os
import shutil

import pytest
from conftest import FIXTURES
from mock_hub import REPOSITORY

LLAMA = FIXTURES / "models" / "llama"
MODEL = (LLAMA / "model.gguf").read_bytes()


def use(khipu, *flags):
    khipu("logits", *flags, "--ids", 1, "-o", os.devnull, "-t", 1)


def rows(khipu):
    """Name, kind and path."""
    return [(words[0], words[1], words[4]) for words in map(str.split, khipu("models").stdout.splitlines()[1:])]


def listed(khipu):
    return sorted(row[:2] for row in rows(khipu))


def stored_bytes(khipu):
    return sum(path.stat().st_size for path in khipu.hub_cache.glob("*/blobs/*"))


@pytest.fixture
def three_quants(khipu, hub):
    """Q4_0 and Q6_K share a blob."""
    hub.files = {"t-Q8_0.gguf": MODEL.replace(b"im_start", b"im_begin"), "t-Q4_0.gguf": MODEL, "t.Q6_K.gguf": MODEL}
    for quant in ["Q8_0", "Q4_0", "Q6_K"]:
        use(khipu, "-hf", f"{REPOSITORY}:{quant}")


def test_an_empty_cache_lists_nothing(khipu):
    assert khipu("models").stdout == ""


def test_removing_a_quant_frees_its_blob_unless_shared(khipu, three_quants):
    assert listed(khipu) == [(f"{REPOSITORY}:{quant}", "gguf") for quant in ["Q4_0", "Q6_K", "Q8_0"]]
    assert f"{len(MODEL) / 1024:.1f} KiB" in khipu("models").stdout
    khipu("models", "rm", f"{REPOSITORY}:q4_0")
    assert stored_bytes(khipu) == 2 * len(MODEL)
    khipu("models", "rm", f"{REPOSITORY}:Q8_0")
    assert stored_bytes(khipu) == len(MODEL)
    assert listed(khipu) == [(f"{REPOSITORY}:Q6_K", "gguf")]
    use(khipu, "-hf", f"{REPOSITORY}:Q6_K", "--offline")


@pytest.mark.parametrize("wrong", ["maker/other", "maker/tiny:Q2_K", "maker", "", ".."])
def test_one_wrong_name_removes_nothing(khipu, three_quants, wrong):
    assert "there is no model" in khipu.error("models", "rm", f"{REPOSITORY}:Q8_0", wrong)
    assert len(listed(khipu)) == 3


def test_a_repository_goes_with_its_imports_and_leftovers(khipu, hub):
    hub.files = {path.name: path.read_bytes() for path in (LLAMA / "hf").iterdir()}
    for quant in ["F16", "Q8_0"]:
        use(khipu, "-hf", f"{REPOSITORY}:{quant}")
    (next(khipu.hub_cache.glob("*/blobs")) / "0a1b.incomplete").write_bytes(b"half")
    khipu("models", "rm", f"{REPOSITORY}:F16")
    assert listed(khipu) == [(REPOSITORY, "safetensors"), (REPOSITORY, "unfinished"), (f"{REPOSITORY}:Q8_0", "import")]
    khipu("models", "rm", REPOSITORY)
    assert listed(khipu) == []
    assert list(khipu.hub_cache.glob("models--*")) == list(khipu.cache.rglob("*.gguf")) == []


def test_imports_of_one_name_are_told_apart_by_path(khipu, tmp_path):
    for parent in "ab":
        use(khipu, "-m", shutil.copytree(LLAMA / "hf", tmp_path / parent / "mine"))
    first, second = rows(khipu)
    assert "several models" in khipu.error("models", "rm", first[0])
    khipu("models", "rm", first[2])
    assert rows(khipu) == [second]
    assert len(list(tmp_path.glob("*/mine/model.safetensors"))) == 2
