"""Decoding through the C API: values, bits, the rules of a batch, and calls that fail."""

import itertools
import threading

import numpy as np
import pytest
from c_api import (
    F32,
    KINDS,
    C,
    Context,
    Model,
    assert_goes_on_as,
    assert_same,
    batch,
    every_kind,
    fails,
    some_tokens,
    status_of,
)
from gguf_files import GgufFile
from tiny_models import EXACT, MODELS, errors


def expected_of(name):
    return np.load(MODELS / KINDS.get(name, name) / "expected.npz")


@every_kind
def test_logits_match_transformers(kind):
    expected = expected_of(kind)
    assert errors(Context(kind, **F32).feed(expected["ids"]), expected["output"]).max() < EXACT


YARN = {"rope_scaling": C.ROPE_YARN, "rope_frequency_scale": 0.25, "yarn_original_context": 48}
ROPE_OPTIONS = {
    "base": {"rope_frequency_base": 700},
    "linear": {"rope_scaling": C.ROPE_LINEAR, "rope_frequency_scale": 0.4},
    "yarn": YARN | {"yarn_extrapolation": -1, "yarn_attention_factor": -1},
    "yarn-betas": YARN | {"yarn_beta_fast": 2, "yarn_beta_slow": 0.1},
    "yarn-magnitude": YARN | {"yarn_attention_factor": 0.8},
    "yarn-interpolated": YARN | {"yarn_extrapolation": 1e-9, "yarn_attention_factor": 1 / (1 + np.log(4) / 10)},
    "output": {"rope_scaling": C.ROPE_NONE, "rope_frequency_scale": 0.25},
}


def test_contexts_of_one_model_have_their_own_rope_settings():
    model, expected = Model("llama"), expected_of("llama")
    contexts = {variant: Context(model, **F32, **options) for variant, options in ROPE_OPTIONS.items()}
    for variant, context in contexts.items():
        assert errors(context.feed(expected["ids"]), expected[variant]).max() < EXACT, variant


@every_kind
def test_bits_do_not_depend_on_how_tokens_are_batched(kind):
    texts = {0: some_tokens(150, 1), 7: some_tokens(70, 2), 2**31 - 1: some_tokens(3, 3)}
    random = np.random.default_rng(4)
    owners = random.permutation([id for id, text in texts.items() for _ in text])
    tokens = np.zeros_like(owners)
    for id, text in texts.items():
        tokens[owners == id] = text
    context, rows = Context(kind, step_tokens=17, threads=2), []
    for start, end in itertools.pairwise([0, 1, 2, 90, 95, len(tokens)]):
        context.decode(batch(tokens[start:end], sequences=owners[start:end], outputs=[1]))
        rows += list(context.outputs("logits", range(end - start)))
    for id, text in texts.items():
        assert_same(np.array(rows)[owners == id], Context(kind).feed(text))


def test_only_the_chosen_outputs_are_kept():
    tokens, context = some_tokens(6), Context("plain")
    with fails("NOT_FOUND"):
        context.output("logits", -1)
    whole = context.feed(tokens, 9)
    context.decode(batch(tokens, outputs=[0, 255, 0, 0, 1, 0]))
    assert_same(context.outputs("logits", [1, 4, -1, -2]), whole[[1, 4, 4, 1]])
    for index in (0, 5, 6, -3, -(2**31)):
        with fails("NOT_FOUND", f"index {index} is not one of the last batch's 2 outputs"):
            context.output("logits", index)

    context.decode(batch(np.array(tokens)[[0, 0, 1, 1, 2]], sequences=[2, 1, 1, 2, 2]))
    assert_same(context.outputs("logits", [2, 4, -2]), whole[[1, 2, 1]])
    context.decode(batch([5], outputs=[0]))
    assert context.memory().outputs == 0


def test_hidden_states_are_what_the_output_head_reads():
    tokens, context = some_tokens(5), Context("llama")
    logits = context.feed(tokens)
    hidden = context.outputs("hidden", range(5))
    head = GgufFile.read(MODELS / "llama" / "model.gguf").floats("output.weight")
    assert errors(hidden @ head.T, logits).max() < EXACT
    context.decode(batch(tokens, sequences=[1], outputs=[1], hidden_only=True))
    assert_same(context.outputs("hidden", range(5)), hidden)
    with fails("NOT_FOUND", "no logits"):
        context.output("logits", 0)


def test_embeddings_stand_in_for_tokens():
    table = GgufFile.read(MODELS / "llama" / "model.gguf").floats("token_embd.weight")
    tokens, context = some_tokens(4), Context("llama")
    context.decode(batch(embeddings=table[np.repeat(tokens, 2)], sequences=[0, 1] * 4, outputs=[1]))
    assert_same(context.outputs("logits", [1, 3, 5, 7]), Context("llama").feed(tokens))
    assert context.tokens(1) == [C.NO_TOKEN] * 4


def test_an_empty_sequence_starts_anywhere_and_goes_on_from_there():
    tokens, context = some_tokens(9), Context("plain", **F32)
    context.feed(tokens[:5], positions=range(100, 105))
    assert errors(context.feed(tokens[5:]), context.feed(tokens, 1)[5:]).max() < EXACT  # RoPE sees only distances
    assert context.bounds() == (100, 108)


def rows_with(value):
    rows = np.zeros((3, 64))
    rows[2, 63] = value
    return rows


# Sequence 0 holds positions 0 to 4.
BROKEN_RULES = [
    ({"tokens": [5], "count": 0}, "a batch must have at least one token"),
    ({"tokens": [5], "count": 2**31}, "at most 2147483647 tokens"),
    ({"count": 1}, "needs `tokens` or `embeddings`"),
    ({"tokens": [5, 5, 5], "embeddings": rows_with(0)}, "cannot have both"),
    (
        {"tokens": [5, 5, 301], "sequences": [1, 2, 2]},
        "token 2 of the batch: its id 301 is outside the vocabulary of 301",
    ),
    ({"tokens": [5, -1]}, "token 1 of the batch: its id -1 is outside"),
    ({"tokens": [5, 5], "sequences": [3, 4]}, "token 1 of the batch: its sequence must be from 0 to 3, not 4"),
    ({"tokens": [5, 5], "sequences": [0, -1]}, "token 1 .* not -1"),
    ({"tokens": [5], "positions": [4]}, "token 0 .* sequence 0 ends at position 4, so it must go on at 5, not 4"),
    ({"tokens": [5], "positions": [6]}, "token 0 .* must go on at 5, not 6"),
    ({"tokens": [5] * 3, "sequences": [1, 0, 1], "positions": [9, 5, 11]}, "token 2 .* sequence 1 .* at 10, not 11"),
    ({"tokens": [5, 5], "sequences": [1], "positions": [9, 8]}, "token 1 .* at 10, not 8"),
    ({"tokens": [5, 5], "sequences": [1], "positions": [9, 9]}, "token 1 .* at 10, not 9"),
    ({"tokens": [5], "sequences": [1], "positions": [-1]}, "token 0 .* position must be from 0 to 1073741823, not -1"),
    ({"tokens": [5, 5], "sequences": [1], "positions": [2**30 - 1, 2**30]}, "token 1 .* not 1073741824"),
    ({"embeddings": rows_with(np.nan)}, "token 2 of the batch: its embedding holds a NaN"),
    ({"embeddings": rows_with(np.inf)}, "token 2 .* infinity"),
    ({"tokens": [5, 5], "segments": [0, 2]}, "token 1 .* segment must be 0 or 1, not 2"),
    ({"tokens": [5, 5], "segments": [1, 0]}, "token 1 .* segment 0 cannot follow segment 1"),
]


@pytest.mark.parametrize(("fields", "message"), BROKEN_RULES)
def test_a_broken_rule_is_named_before_any_work(fields, message):
    context, steps = Context("llama", max_sequences=4, step_tokens=1), []
    context.feed(some_tokens(5))
    with context.refuses("INVALID_BATCH", message):
        context.decode(batch(**fields, abort=lambda: bool(steps.append(1))))
    assert steps == []


def test_a_sequence_may_fill_the_context_and_no_more():
    context = Context("plain", context_length=10)
    context.feed(some_tokens(8))
    with context.refuses("CONTEXT_FULL", "token 3 of the batch: sequence 0 would outgrow the context length of 10"):
        context.decode(batch([5] * 4, sequences=[0, 1, 0, 0]))
    context.feed([5, 5])


def test_a_table_of_positions_ends():
    context = Context("gpt2", context_length=10**6)
    known = context.info().context_length
    assert known == Model("gpt2").info().trained_context_length
    with context.refuses("INVALID_BATCH", f"token 1 .* from 0 to {known - 1}"):
        context.decode(batch([5, 5], positions=[known - 1, known]))


def forked_context(kind, **options):
    """Sequence 1 is a fork of sequence 0, and both have a mark."""
    context = Context(kind, **options)
    context.feed(some_tokens(20))
    context.sequence_mark(0)
    context.feed(some_tokens(70)[20:50])
    context.feed(some_tokens(70)[50:])
    context.sequence_copy(0, 1, 0, -1)
    return context


@every_kind
def test_an_abort_at_any_step_changes_nothing(kind):
    context, more = forked_context(kind, step_tokens=128), some_tokens(200, 1)
    fields = {"tokens": more * 2 + [5], "sequences": [0] * 200 + [1] * 200 + [2]}
    for steps in range(4):
        with context.refuses("ABORTED"):
            context.decode(batch(**fields, abort=iter([False] * steps + [True]).__next__))
    context.decode(batch(**fields, abort=lambda: False))
    assert_goes_on_as(context, 1, some_tokens(70) + more, kind)


@every_kind
@pytest.mark.parametrize("step_tokens", [40, 512])
def test_running_out_of_memory_at_any_point_changes_nothing(kind, step_tokens):
    fields = {"tokens": some_tokens(130) * 2 + [5], "sequences": [0] * 130 + [1] * 130 + [2]}
    roomy = forked_context(kind, step_tokens=step_tokens)
    before = roomy.memory().sequences
    roomy.decode(batch(**fields))
    for limit in np.linspace(before, roomy.memory().sequences - 1, 12, dtype=int).tolist():
        context = forked_context(kind, step_tokens=step_tokens, memory_limit=limit)
        with context.refuses("OUT_OF_MEMORY", "memory limit"):
            context.decode(batch(**fields))


def test_a_context_takes_one_call_at_a_time():
    context, statuses = Context("plain"), []

    def intrude():
        statuses.append(status_of("sequence_clear", context))
        thread = threading.Thread(target=lambda: statuses.append(status_of("decode", context, batch([5]))))
        thread.start()
        return bool(thread.join())

    context.feed([5, 6], abort=intrude)
    assert statuses == [C.BUSY, C.BUSY] and context.tokens() == [5, 6]


def test_threads_share_a_model_while_it_is_repacked():
    model, tokens, rows = Model("plain"), some_tokens(60), []

    def work():
        context = Context(model)
        rows.append(np.concatenate([context.feed([token]) for token in tokens]))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert_same(np.array(rows), np.array([Context(Model("plain", no_repack=True)).feed(tokens)] * 3))
