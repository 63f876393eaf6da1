"""Removing, copying, shifting, marking and rewinding through the C API."""

import ctypes

import numpy as np
import pytest
from c_api import ALL, F32, Context, Model, assert_goes_on_as, every_kind, result, some_tokens, with_state
from plain_llama import ONE_LAYER, one_layer_error, plain_logits
from tiny_models import EXACT, MODELS, errors

TEXT = some_tokens(300)
forgetful = pytest.mark.parametrize("kind", ["window", "recurrent", "hybrid"])


def holding(kind, tokens, marks=(), **options):
    context = Context(kind, **options)
    for end in [*marks, len(tokens)]:
        context.feed(tokens[len(context.tokens()) : end])
        if end in marks:
            context.sequence_mark(0)
    return context


def one_layer(count):
    return holding(Model("llama", ONE_LAYER), TEXT[:count], **F32)


def test_the_plain_reference_matches_transformers():
    expected = np.load(MODELS / "llama" / "expected.npz")
    ids = expected["ids"]
    assert errors(plain_logits(ids, range(len(ids)), layers=2), expected["output"]).max() < EXACT


@every_kind
def test_a_copy_shares_memory_and_then_goes_its_own_way(kind):
    context = holding(kind, TEXT[:150])
    alone = context.memory().sequences
    for copy in range(1, 17):
        context.sequence_copy(0, copy, -1, -1)
    assert context.memory().sequences == alone
    context.feed([11, 12], 0)
    context.feed([13], 5)
    for sequence, tail in [(0, [11, 12]), (5, [13]), (16, [])]:
        assert_goes_on_as(context, sequence, TEXT[:150] + tail, kind)


@every_kind
def test_emptied_sequences_give_all_memory_back(kind):
    for empty in (
        lambda context: context.sequence_clear(),
        lambda context: context.sequence_keep(3),
        lambda context: context.sequence_remove(ALL, -1, -1),
        lambda context: context.sequence_remove(0, 0, 100),
        lambda context: context.sequence_copy(3, 0, 0, -1),
        lambda context: context.sequence_copy(0, 1, 50, 50) or context.rewind(0),
    ):
        context = holding(kind, TEXT[:100], marks=[30])
        empty(context)
        assert (context.ids(), context.bounds(), context.memory().sequences) == ([], (-1, -1), 0)


@pytest.mark.parametrize("kind", ["plain", "latent"])
def test_full_attention_is_cut_anywhere(kind):
    context = holding(kind, TEXT[:150])
    assert not context.info().needs_marks and context.bounds() == (0, 149)
    context.sequence_copy(0, 1, 0, 65)
    context.sequence_remove(0, 129, -1)
    assert_goes_on_as(context, 0, TEXT[:129], kind)
    assert_goes_on_as(context, 1, TEXT[:65], kind)
    assert (context.rewind(2**64 - 1), context.rewind(64), context.rewind(100)) == (129, 64, 64)
    assert result(ctypes.c_size_t, "sequence_length", context, 0) == 64


@forgetful
def test_a_mark_keeps_a_length_resumable(kind):
    unmarked, context = holding(kind, TEXT), holding(kind, TEXT, marks=[40])
    assert context.info().needs_marks and unmarked.resumable(40) == 0
    for refused in (lambda: unmarked.sequence_remove(0, 40, -1), lambda: unmarked.sequence_copy(0, 1, 0, 40)):
        with unmarked.refuses("REFUSED", "sequence 0: .* cannot be cut to 40 tokens.* rewound to 0"):
            refused()
    context.sequence_copy(0, 1, 0, 40)
    length = context.rewind(100)
    assert 40 <= length < 100
    assert_goes_on_as(context, 0, TEXT[:length], kind)
    assert_goes_on_as(context, 1, TEXT[:40], kind)


@with_state
def test_marks_are_thinned_to_their_limit(kind):
    context = holding(kind, TEXT[:100], marks=[40, 41, 80], max_marks=2)
    assert len({context.resumable(limit) for limit in range(100)} - {0}) == 2
    assert context.resumable(99) == 80 and context.bounds() == (99, 99)


def test_the_lowest_position_follows_a_window_unless_it_is_kept():
    assert 0 < holding("window", TEXT).bounds()[0] < 299
    context = holding("window", TEXT, keep_windows=True)
    assert context.bounds() == (0, 299) and not context.info().needs_marks
    context.sequence_remove(0, 40, -1)
    assert_goes_on_as(context, 0, TEXT[:40], "window")


@with_state
def test_a_recurrent_state_cannot_lose_its_middle(kind):
    context = holding(kind, TEXT[:50])
    for refused in (lambda: context.sequence_remove(0, 10, 20), lambda: context.sequence_copy(0, 1, 10, -1)):
        with context.refuses("REFUSED", "recurrent state"):
            refused()


@forgetful
def test_a_removal_from_all_sequences_is_all_or_nothing(kind):
    context = holding(kind, TEXT, marks=[40])
    context.feed(TEXT, 1)
    with context.refuses("REFUSED", "sequence 1"):
        context.sequence_remove(ALL, 40, -1)
    context.sequence_copy(0, 1, 0, -1)
    context.sequence_remove(ALL, 40, -1)
    assert context.tokens(0) == context.tokens(1) == TEXT[:40]


def test_an_edit_that_runs_out_of_memory_changes_nothing():
    context = holding("plain", TEXT, memory_limit=holding("plain", TEXT).memory().sequences * 3 // 2)
    for edit in (
        lambda: context.sequence_remove(0, 1, 2),
        lambda: context.sequence_copy(0, 1, 1, -1),
        lambda: context.sequence_add(0, 0, -1, 5),
        lambda: context.sequence_divide(0, 0, -1, 2),
    ):
        with context.refuses("OUT_OF_MEMORY"):
            edit()


def test_a_removed_middle_leaves_a_gap_that_a_shift_closes():
    context, kept = one_layer(150), TEXT[:4] + TEXT[70:150]
    context.sequence_remove(0, 4, 70)
    context.sequence_copy(0, 1, 0, -1)
    context.sequence_add(1, 70, -1, -66)
    assert one_layer_error(context, 0, kept, [*range(4), *range(70, 150)]) < EXACT
    assert one_layer_error(context, 1, kept, range(84)) < EXACT


def test_a_copy_of_a_range_keeps_its_positions_and_replaces_what_was_there():
    context = one_layer(150)
    context.feed([5, 6], 1)
    context.sequence_copy(0, 1, 30, 100)
    assert context.bounds(1) == (30, 99)
    assert one_layer_error(context, 1, TEXT[30:100], range(30, 100)) < EXACT


def test_tokens_shifted_below_zero_are_removed():
    context = one_layer(100)
    context.sequence_add(0, -1, -1, -70)
    assert one_layer_error(context, 0, TEXT[70:100], range(30)) < EXACT


def test_a_shift_does_not_move_a_sequence_that_shares_the_rows():
    context = holding("plain", TEXT[:100])
    context.sequence_copy(0, 1, 0, -1)
    context.sequence_add(1, 0, -1, 9)
    assert (context.bounds(0), context.bounds(1)) == ((0, 99), (9, 108))
    assert_goes_on_as(context, 0, TEXT[:100], "plain")


def test_edits_that_make_no_sense_are_refused_or_do_nothing():
    context = holding("plain", TEXT[:20], max_sequences=2)
    for status, message, edit in [
        ("REFUSED", "would follow", lambda: context.sequence_add(0, 0, 5, 10)),
        ("REFUSED", "above 1073741823", lambda: context.sequence_add(0, 0, -1, 2**31 - 1)),
        ("INVALID_ARGUMENT", "`divisor`", lambda: context.sequence_divide(0, 0, -1, 0)),
        ("INVALID_ARGUMENT", "from 0 to 1, not 2", lambda: context.sequence_copy(0, 2, 0, -1)),
        ("INVALID_ARGUMENT", "not -1", lambda: context.sequence_keep(ALL)),
        ("INVALID_ARGUMENT", "not -2", lambda: context.sequence_remove(-2, 0, -1)),
    ]:
        with context.refuses(status, message):
            edit()
    before = context.everything()
    context.sequence_remove(0, 9, 3)
    context.sequence_remove(0, 20, -1)
    context.sequence_copy(0, 0, 3, 9)
    context.sequence_divide(0, 0, -1, 1)
    context.sequence_add(1, 0, -1, 5)
    context.sequence_mark(1)
    assert context.everything() == before
