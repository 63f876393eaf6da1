"""Faults of llama.cpp's memory classes (build 10257), each in the test that would show it here."""

import numpy as np
import pytest
from c_api import F32, Context, Model, assert_goes_on_as, every_kind, some_tokens, with_state
from plain_llama import ONE_LAYER, one_layer_error
from tiny_models import EXACT, NAMES, errors

TEXT = some_tokens(200)


def three_sequences(kind):
    context, texts = Context(kind), {id: some_tokens(70 * id + 5, id) for id in range(3)}
    for id, text in texts.items():
        context.feed(text, id)
    return context, texts


def test_dividing_turns_keys_the_same_way_as_adding():
    context = Context(Model("llama", ONE_LAYER), **F32)
    context.feed(TEXT[:100])
    context.sequence_divide(0, 0, 80, 4)
    context.sequence_add(0, 80, -1, -60)
    assert one_layer_error(context, 0, TEXT[:100], [*np.arange(80) // 4, *range(20, 40)]) < EXACT


@every_kind
def test_keep_drops_every_other_sequence(kind):
    (context, texts), alone = three_sequences(kind), Context(kind)
    context.sequence_keep(1)
    alone.feed(texts[1])
    assert (context.ids(), context.memory().sequences) == ([1], alone.memory().sequences)
    assert_goes_on_as(context, 1, texts[1], kind)


@every_kind
def test_restoring_a_context_brings_back_every_sequence_and_not_only_the_last(kind):
    (saved, texts), context = three_sequences(kind), Context(kind)
    context.feed([5], 3)
    context.restore(saved.save())
    assert context.ids() == [0, 1, 2]
    for id, text in texts.items():
        assert_goes_on_as(context, id, text, kind)


# Their queries grow with the position, so a text means something else further on.
ABSOLUTE = ("mistral3", "llama4")


@pytest.mark.parametrize("name", NAMES)
def test_a_model_that_says_it_can_shift_turns_the_right_channels(name):
    """Leading channels, trailing ones in a latent row, none at all, or others in each layer."""
    context = Context(name, **F32)
    for sequence in (0, 1):
        context.feed(TEXT[:12], sequence)
    if not context.info().can_shift:
        with context.refuses("REFUSED", "cannot be moved"):
            context.sequence_add(1, 0, -1, 3)
        return
    context.sequence_add(1, 0, -1, 3)
    if name.startswith(ABSOLUTE):
        context.sequence_add(1, 0, -1, -3)
    assert errors(context.feed([7, 8], 1), context.feed([7, 8], 0)).max() < EXACT


def marked_at_each(kind, lengths):
    context = Context(kind)
    for length in lengths:
        context.feed(TEXT[len(context.tokens()) : length])
        context.sequence_mark(0)
    return context


@with_state
def test_two_rollbacks_in_a_row_add_up(kind):
    context = marked_at_each(kind, range(10, 16))
    context.sequence_remove(0, 13, -1)
    context.sequence_remove(0, 12, -1)
    context.feed([11])
    assert_goes_on_as(context, 0, [*TEXT[:12], 11], kind)


@with_state
def test_a_copy_after_a_rollback_has_the_earlier_state(kind):
    context = marked_at_each(kind, range(10, 16))
    context.sequence_remove(0, 13, -1)
    context.sequence_copy(0, 1, 0, -1)
    assert_goes_on_as(context, 1, TEXT[:13], kind)


@with_state
def test_a_rollback_deeper_than_the_last_batch_is_exact_or_refused(kind):
    context = marked_at_each(kind, [10, 14, 15])
    with context.refuses("REFUSED", "can be rewound to 10"):
        context.sequence_remove(0, 12, -1)
    context.sequence_remove(0, 10, -1)
    assert_goes_on_as(context, 0, TEXT[:10], kind)


@every_kind
def test_restoring_one_sequence_leaves_the_others_alone(kind):
    context, texts = three_sequences(kind)
    context.restore(context.save(2), 1)
    for id, text in (texts | {1: texts[2]}).items():
        assert_goes_on_as(context, id, text, kind)
