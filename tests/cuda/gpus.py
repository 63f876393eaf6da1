"""These tests run on the emulator, or on a real card if KHIPU_CUDA_LIBRARY names its library. See scripts/test-cuda."""

import os

import pytest
from conftest import BINARY
from gguf_files import GgufFile

LIBRARY = os.environ.get("KHIPU_CUDA_LIBRARY", str(BINARY.with_name("libkhipu-cuda-emulator.so")))
ALL_LAYERS = ["-ngl", 99]
emulated = pytest.mark.skipif("emulator" not in LIBRARY, reason="it needs GPUs of a given number or size")


@pytest.fixture(autouse=True)
def with_gpu(khipu):
    khipu.environment["KHIPU_CUDA_LIBRARY"] = LIBRARY


def sized(*kibibytes):
    return {"KHIPU_EMULATED_GPUS": " ".join(map(str, kibibytes))}


def widened(khipu, path):
    """The fixtures are BF16, which meets activations of 16 bits. As F32 they can be held to the CPU's tolerance."""
    model = GgufFile.read(path)
    return GgufFile(model.keys, {name: model.floats(name) for name in model.tensors}).save(
        khipu.cache.with_name(path.name)
    )
