"""Encoders, embeddings, reranking and T5 through the C API."""

import ctypes
import json

import numpy as np
import pytest
from c_api import F32, C, Context, Model, assert_same, batch, fails, some_tokens
from test_encoders import ENCODERS, EXPECTED, INPUTS, TEXTS, assert_close
from tiny_models import EXACT, errors


def encoder(name):
    return Model(ENCODERS / name / "model.gguf")


def joined(inputs, **fields):
    owners = [id for id, tokens in enumerate(inputs) for _ in tokens]
    return batch([token for tokens in inputs for token in tokens], sequences=owners, **fields)


def embedded(context, inputs, pooling=C.POOLING_DEFAULT, norm=C.NORM_NONE, **fields):
    context.embed(joined(inputs, **fields), pooling, norm)
    return [context.output("embedding", id) for id in range(len(inputs))]


@pytest.mark.parametrize("name", ["bert", "modern-bert", "t5encoder"])
def test_hidden_states_match_transformers_alone_or_among_others(name):
    model, ids = encoder(name), EXPECTED[name]["ids"].tolist()
    info, context = model.info(), Context(model, step_tokens=7, **F32)
    assert (info.has_encoder, info.has_decoder, info.logit_count) == (True, False, 0)
    context.encode(batch(ids))
    alone = context.outputs("hidden", range(len(ids)))
    assert errors(alone, EXPECTED[name]["output"]).max() < EXACT
    context.decode(joined([[5, 6], ids, [7]]))
    assert_same(context.outputs("hidden", range(2, 2 + len(ids))), alone)
    assert (context.ids(), context.bounds(), context.memory().sequences) == ([], (-1, -1), 0)
    assert not context.info().can_shift


def test_vectors_match_sentence_transformers():
    model, expected = encoder("bert"), EXPECTED["bert"]["vectors"]
    inputs = [model.tokens(text, C.ADD_SPECIAL) for text in TEXTS]
    vectors = embedded(Context(model, **F32), inputs, norm=C.NORM_EUCLIDEAN)
    assert model.info().pooling == C.POOLING_FIRST
    assert_close(np.array(vectors), expected / np.linalg.norm(expected, axis=1, keepdims=True))


@pytest.mark.parametrize("kind", ["encoder", "plain", "hybrid"])
def test_each_pooling_reduces_the_hidden_states_and_touches_no_sequence(kind):
    context, tokens = Context(encoder("nomic-bert") if kind == "encoder" else kind), some_tokens(9)
    context.decode(batch(tokens, outputs=[1]))
    rows, state = context.outputs("hidden", range(9)), context.save()
    for pooling, expected in [("NONE", rows), ("MEAN", rows.mean(0)), ("FIRST", rows[0]), ("LAST", rows[-1])]:
        assert_close(embedded(context, [tokens, [5]], getattr(C, f"POOLING_{pooling}"))[0], expected.ravel())
    unit_rows = embedded(context, [tokens], C.POOLING_NONE, C.NORM_EUCLIDEAN)[0].reshape(rows.shape)
    assert_close(unit_rows, rows / np.linalg.norm(rows, axis=1, keepdims=True))
    assert context.save() == state
    for what, index in [("embedding", 1), ("hidden", 0)]:
        with fails("NOT_FOUND"):
            context.output(what, index)


def test_scores_of_pairs_match_transformers(tmp_path, monkeypatch):
    monkeypatch.setenv("KHIPU_CACHE", str(tmp_path))
    model, inputs, segments = Model(ENCODERS / "bert-reranker" / "hf", import_type="f32"), [], []
    for pair in INPUTS["pairs"]:
        query, document = (text.encode() for text in pair)
        tokens, count, second = np.zeros(99, np.int32), ctypes.c_size_t(), ctypes.c_size_t()
        model.tokenize_pair(query, len(query), document, len(document), tokens, 99, count, second)
        inputs.append(tokens[: count.value])
        segments += [index >= second.value for index in range(count.value)]
    scores, info = np.array(embedded(Context(model, **F32), inputs, segments=segments)), model.info()
    assert_close(scores, EXPECTED["bert-reranker"]["scores"])
    assert (info.pooling, info.label_count) == (C.POOLING_RANK, scores.shape[1])
    assert all(ctypes.cast(info.labels, ctypes.POINTER(ctypes.c_char_p))[: info.label_count])


def test_what_cannot_be_embedded_or_encoded_is_refused():
    context = Context(encoder("nomic-bert"), context_length=10, step_tokens=2)
    context.encode(batch([5, 6]))
    for status, message, refused in [
        ("REFUSED", "needs a classifier", lambda: embedded(context, [[5]], C.POOLING_RANK)),
        ("INVALID_ARGUMENT", "`pooling`", lambda: embedded(context, [[5]], 6)),
        ("INVALID_ARGUMENT", "`norm`", lambda: embedded(context, [[5]], norm=-2)),
        ("INVALID_BATCH", "to embed cannot have", lambda: embedded(context, [[5]], positions=[0])),
        ("INVALID_BATCH", "token 2 of the batch: its id 9999", lambda: embedded(context, [[5], [6, 9999]])),
        ("CONTEXT_FULL", "token 11 of the batch: sequence 1", lambda: embedded(context, [[5], [6] * 11])),
        ("CONTEXT_FULL", "token 10", lambda: context.encode(batch([5] * 11))),
        ("ABORTED", None, lambda: embedded(context, [[5, 6]] * 2, abort=iter([False, True]).__next__)),
        ("REFUSED", "no encoder", lambda: Context("plain").encode(batch([5]))),
    ]:
        with context.refuses(status, message):
            refused()


@pytest.mark.parametrize("kind", ["encoder", "plain", "hybrid"])
def test_inputs_that_fit_one_by_one_are_embedded_under_any_limit(kind):
    model, inputs = encoder("t5") if kind == "encoder" else Model(kind), [some_tokens(3, seed) for seed in range(40)]
    tight = Context(model, max_sequences=1, memory_limit=2 * model.measure(context_length=64).sequences)
    assert_same(*(np.array(embedded(context, inputs, C.POOLING_MEAN)) for context in (tight, Context(model))))
    with fails("OUT_OF_MEMORY"):
        embedded(Context(model, memory_limit=1), inputs, C.POOLING_MEAN)


T5 = {name: EXPECTED["t5"][name].tolist() for name in ("encoder_ids", "ids")}


def test_t5_matches_transformers_with_a_source_for_each_sequence():
    model = encoder("t5")
    context = Context(model, **F32)
    config = json.loads((ENCODERS / "t5/hf/config.json").read_text())
    assert model.info().decoder_start_token == config["decoder_start_token_id"]
    with context.refuses("INVALID_BATCH", "token 0 of the batch: sequence 1 has no source"):
        context.feed([5], 1)
    context.encode(joined([[5, 6, 7], T5["encoder_ids"]]))
    context.encode(batch([8, 9], sequences=[2]))
    logits = context.feed(T5["ids"], 1)
    assert errors(logits, EXPECTED["t5"]["output"]).max() < EXACT
    assert errors(context.feed(T5["ids"], 0), logits).max() > 0.01


def test_a_source_is_copied_saved_and_kept_by_a_rewind_but_not_by_a_removal():
    context, other = Context(encoder("t5")), Context(encoder("t5"))
    context.encode(batch(T5["encoder_ids"]))
    other.restore(context.save(0), 1)
    logits = context.feed(T5["ids"])
    context.sequence_copy(0, 1, 0, 3)
    assert_same(other.feed(T5["ids"], 1), logits)
    assert_same(context.feed(T5["ids"][3:], 1), logits[3:])
    assert context.rewind(0) == 0 and context.ids() == [0, 1]
    assert_same(context.feed(T5["ids"]), logits)
    context.sequence_remove(C.ALL_SEQUENCES, 0, -1)
    assert (context.ids(), context.memory().sequences) == ([], 0)


def test_an_encoding_that_fails_leaves_the_old_sources():
    model = encoder("t5")
    context = Context(model, step_tokens=3, memory_limit=4 * model.measure(context_length=64).sequences)
    context.encode(batch([5, 6]))
    context.feed([0, 7])
    with context.refuses("ABORTED"):
        context.encode(joined([[7, 8], [9, 10]], abort=iter([False, True]).__next__))
    with context.refuses("OUT_OF_MEMORY"):
        context.encode(joined([[7, 8]] * 20))


def test_the_measure_of_t5_counts_the_source():
    model, options = encoder("t5"), {"context_length": 100}
    context = Context(model, **options)
    context.encode(batch(some_tokens(100)))
    context.decode(batch(some_tokens(100)))
    assert bytes(context.memory()) == bytes(model.measure(**options))
