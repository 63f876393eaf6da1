"""Saving and restoring through the C API."""

import ctypes
import resource

import numpy as np
import pytest
from c_api import ALL, C, Context, Model, assert_goes_on_as, assert_same, every_kind, fails, result, some_tokens
from gguf_files import GgufFile
from tiny_models import MODELS

TEXT = some_tokens(400)
WHOLE, PARTIAL = C.STATE_WHOLE, C.STATE_PARTIAL


def holding(model, count, **options):
    context = Context(model, **options)
    context.feed(TEXT[:count])
    return context


@every_kind
def test_a_sequence_comes_back_under_any_id_from_a_buffer_or_a_file(kind, tmp_path):
    saved, path = holding(kind, 200), tmp_path / "état.bin"
    state = saved.save(0)
    saved.state_save_file(0, WHOLE, path)
    assert path.read_bytes() == state and result(ctypes.c_size_t, "state_size", saved, 0, WHOLE) == len(state)
    context = holding(kind, 9, threads=2, step_tokens=5, context_length=300)
    assert context.restore(state + b"more", 4) == len(state)
    context.state_restore_file(0, WHOLE, path)
    assert context.ids() == [0, 4] and context.save(0) == state
    for sequence in (0, 4):
        assert_goes_on_as(context, sequence, TEXT[:200], kind)


def test_a_shifted_sequence_and_an_empty_one_come_back_too():
    context, other = holding("plain", 100), holding("plain", 5)
    context.sequence_remove(0, 3, 50)
    context.sequence_divide(0, 50, -1, 2)
    other.restore(context.save(0), 1)
    assert_same(other.feed([7], 1), context.feed([7]))
    other.restore(context.save(5), 1)
    assert other.ids() == [0]
    other.restore(Context("plain").save())
    assert other.ids() == []


@every_kind
@pytest.mark.parametrize("sequence", [0, ALL])
def test_a_partial_state_takes_a_longer_sequence_back(kind, sequence):
    context = holding(kind, 150)
    partial, whole = context.save(sequence, PARTIAL), context.save(sequence)
    assert len(partial) < len(whole) or kind == "recurrent"
    context.feed(TEXT[150:])
    context.restore(partial, sequence, PARTIAL)
    assert_goes_on_as(context, 0, TEXT[:150], kind)


@every_kind
def test_a_partial_state_is_refused_on_other_text(kind):
    context = holding(kind, 150)
    partial = context.save(0, PARTIAL)
    context.feed([6, *TEXT[1:200]], 1)
    context.feed(TEXT[:149], 2)
    for sequence in (1, 2, 3):
        with context.refuses("BAD_STATE"):
            context.restore(partial, sequence, PARTIAL)


def test_a_state_is_refused_for_another_use():
    context = holding("window", 30, max_sequences=2)
    context.feed([5], 1)
    for state, sequence, part, message in [
        (context.save(0), 0, PARTIAL, None),
        (context.save(0, PARTIAL), 0, WHOLE, None),
        (context.save(), 0, WHOLE, "has 2 sequences"),
        (Context("window").save(7), ALL, WHOLE, "has sequence 7"),
    ]:
        with context.refuses("BAD_STATE", message):
            context.restore(state, sequence, part)
    with fails("BAD_STATE", "29"):
        Context("window", context_length=29).restore(context.save(0))
    with context.refuses("INVALID_ARGUMENT", "`part`"):
        context.save(0, 2)


@every_kind
def test_a_damaged_or_truncated_state_is_refused(kind):
    context = holding(kind, 5)
    state, before = context.save(), (context.everything(), context.memory().sequences)
    places = [*range(128), *np.random.default_rng(0).integers(len(state), size=40), *range(len(state) - 16, len(state))]
    for place in places:
        flipped = state[:place] + bytes([state[place] ^ 1 << place % 8]) + state[place + 1 :]
        for damaged in (flipped, state[:place]):
            with fails("BAD_STATE"):
                context.restore(damaged)
    assert (context.everything(), context.memory().sequences) == before


def test_a_state_is_refused_by_other_weights_or_settings(tmp_path):
    state = holding("llama", 10).save()
    file = GgufFile.read(MODELS / "llama" / "model.gguf")
    tuned = GgufFile(file.keys, {name: file.floats(name) for name in file.tensors})
    base = holding(Model(tuned.save(tmp_path / "base.gguf")), 10).save()
    tuned.tensors["blk.1.attn_v.weight"] = tuned.tensors["blk.1.attn_v.weight"] * np.float32(1.01)
    for context, foreign, message in [
        (holding("qwen3", 3), state, "model"),
        (holding(Model(tuned.save(tmp_path / "tuned.gguf")), 3), base, "model"),
        (holding(Model("llama", ["llama.attention.layer_norm_rms_epsilon=float:0.01"]), 3), state, "model|settings"),
        (holding("llama", 3, key_type="bf16"), state, "settings"),
        (holding("llama", 3, value_type="bf16"), state, "settings"),
        (holding("llama", 3, rope_frequency_base=700), state, "settings"),
        (holding("llama", 3, rope_frequency_scale=0.5), state, "settings"),
    ]:
        with context.refuses("BAD_STATE", message):
            context.restore(foreign)


@every_kind
def test_a_restore_that_runs_out_of_memory_changes_nothing(kind):
    saved = holding(kind, 200)
    saved.feed(TEXT[:70], 1)
    context = holding(kind, 5, memory_limit=saved.memory().sequences)
    with context.refuses("OUT_OF_MEMORY"):
        context.restore(saved.save())


def test_a_small_buffer_is_left_untouched():
    context, size = holding("plain", 5), ctypes.c_size_t()
    buffer = np.zeros(len(context.save()) - 1, np.uint8)
    with fails("BUFFER_TOO_SMALL"):
        context.state_save(ALL, WHOLE, buffer, len(buffer), size)
    assert size.value == len(buffer) + 1 and not buffer.any()


def test_a_failed_save_leaves_the_old_file(tmp_path):
    context, path = holding("plain", 100), tmp_path / "state"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(context.save()) // 2, limits[1]))
    try:
        with fails("FILE_ERROR", "cannot write .*state"):
            context.state_save_file(ALL, WHOLE, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for unwritable in (tmp_path, tmp_path / "missing" / "state", ""):
        with fails("FILE_ERROR"):
            context.state_save_file(ALL, WHOLE, unwritable)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_file_that_is_no_state_is_named(tmp_path):
    context, path = holding("plain", 5), tmp_path / "state"
    for missing in (path, tmp_path):
        with context.refuses("FILE_ERROR", "cannot open"):
            context.state_restore_file(ALL, WHOLE, missing)
    other = holding("plain", 9).save()
    for contents in (b"", b"ggsn" + bytes(99), other[:-1], other + b"\n"):
        path.write_bytes(contents)
        with context.refuses("BAD_STATE", f"^{path}: "):
            context.state_restore_file(ALL, WHOLE, path)
