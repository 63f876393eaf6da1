"""What khipu_context_measure predicts, against the library's own count and the system's."""

import re
from pathlib import Path

import numpy as np
import pytest
from c_api import F32, Context, Model, batch, build_setting, every_kind, fails, reported, some_tokens
from gguf_files import GgufFile

PARTS = ("weights", "sequences", "scratch", "outputs")
unsanitized = pytest.mark.skipif(bool(build_setting("KHIPU_SANITIZE")), reason="a sanitizer takes memory of its own")


def process_bytes(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@every_kind
@pytest.mark.parametrize("options", [{}, {"keep_windows": True, "step_tokens": 40, "threads": 2} | F32])
def test_the_measure_is_within_two_percent_of_the_most_that_is_used(kind, options):
    model, options = Model(kind), options | {"context_length": 330, "max_sequences": 3}
    context, most = Context(model, **options), dict.fromkeys(PARTS, 0)
    for token in some_tokens(330):
        context.decode(batch([token] * 3, sequences=[0, 1, 2]))
        most = {part: max(most[part], getattr(context.memory(), part)) for part in PARTS}
    for part in PARTS:
        assert 0 < most[part] <= getattr(model.measure(**options), part) <= 1.02 * most[part], part


@unsanitized
def test_the_measure_is_within_two_percent_of_what_the_system_sees(tmp_path):
    """Wide heads on a narrow model make hundreds of megabytes of rows for little work."""
    sizes = {"block_count": 4, "embedding_length": 32, "feed_forward_length": 32, "context_length": 64}
    sizes |= {"attention.head_count": 16, "attention.key_length": 128, "attention.value_length": 128}
    keys = {f"llama.{key}": size for key, size in (sizes | {"attention.layer_norm_rms_epsilon": 1e-6}).items()}
    shapes = {"attn_norm": 32, "ffn_norm": 32, "attn_output": (32, 2048)}
    shapes |= {f"attn_{part}": (2048, 32) for part in "qkv"} | {
        f"ffn_{part}": (32, 32) for part in ("gate", "up", "down")
    }
    shapes = {f"blk.{layer}.{name}": shape for layer in range(4) for name, shape in shapes.items()}
    shapes |= {"token_embd": (64, 32), "output_norm": 32}
    tensors = {f"{name}.weight": np.full(shape, 0.01, np.float32) for name, shape in shapes.items()}
    path = GgufFile({"general.architecture": "llama"} | keys, tensors).save(tmp_path / "wide.gguf")
    model, options = Model(path, no_repack=True), {"context_length": 64, "max_sequences": 64} | F32
    full = batch([5] * 64 * 64, sequences=np.arange(64).repeat(64))

    taken, touched = process_bytes("VmData"), process_bytes("RssAnon")
    measure = model.measure(**options)
    predicted = measure.sequences + measure.scratch + measure.outputs
    assert process_bytes("VmData") - taken < predicted / 100
    context = Context(model, **options)
    context.decode(full)
    assert process_bytes("VmData") - taken == pytest.approx(predicted, rel=0.02)
    # Some scratch is for steps of other shapes, and stays untouched.
    assert measure.sequences < process_bytes("RssAnon") - touched < 1.02 * predicted


def test_more_than_any_machine_has_can_be_measured():
    model = Model("plain")
    page = model.measure(context_length=64).sequences
    assert page == 64 * 2 * 2 * 2 * 32 * 2  # tokens, layers, keys and values, heads, channels, bytes
    assert model.measure(context_length=2**30, max_sequences=1000).sequences == page * 2**24 * 1000
    assert model.measure(context_length=2**30, max_sequences=2**31 - 1).sequences == 2**64 - 1


def test_only_the_cpu_is_a_device():
    device = reported("device_info", "device_get_info", 0)
    assert device.name == b"CPU" and device.free_bytes > 2**20
    for call in (
        lambda: reported("device_info", "device_get_info", -1),
        lambda: reported("memory", "context_measure", Model("plain"), None, 1),
        lambda: reported("memory", "context_memory", Context("plain"), 1),
    ):
        with fails("INVALID_ARGUMENT", "`device` must be from 0 to 0"):
            call()
