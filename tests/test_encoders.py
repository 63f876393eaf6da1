"""Encoders, embeddings and rerankers give what transformers and sentence-transformers do."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from conftest import FIXTURES
from gguf_files import GgufFile
from mock_hub import REPOSITORY
from test_models import ISAS
from tiny_models import EXACT, F32_CACHE, MODELS, errors, logits

ENCODERS = FIXTURES / "encoders"
INPUTS = json.loads((ENCODERS / "inputs.json").read_text())
TEXTS, PAIRS = INPUTS["texts"], ["\t".join(pair) for pair in INPUTS["pairs"]]
EXPECTED = {path.parent.name: dict(np.load(path)) for path in sorted(ENCODERS.glob("*/expected.npz"))}
PRECISE = [*F32_CACHE, "--import-type", "f32"]
GREEDY = ["--temp", 0, "-n", 12, *PRECISE]


def sources(array, leave_out=()):
    """NAME/model.gguf and NAME/hf of the fixtures that expect that array."""
    paths = [f"{name}/{form}" for name in EXPECTED if array in EXPECTED[name] for form in ("model.gguf", "hf")]
    return [path for path in paths if (ENCODERS / path).exists() and path not in leave_out]


def expected_of(source):
    return EXPECTED[source.partition("/")[0]]


def outputs(khipu, model, expected, *flags, **options):
    source = ["--encoder-ids", ",".join(map(str, expected["encoder_ids"]))] if "encoder_ids" in expected else []
    return logits(khipu, model, expected["ids"], *source, *flags, **options)


def embed(khipu, model, lines, *flags):
    run = khipu("embed", "-m", ENCODERS / model, "-t", 1, *PRECISE, *flags, input="\n".join(lines) + "\n")
    assert "warning" not in run.stderr
    return np.array([line.split() for line in run.stdout.splitlines()], np.float32)


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() < EXACT * np.abs(expected).max()


def copy_of(name, folder, edits=None):
    """`edits` has new keys for each JSON file, or a function of its contents. None removes a key."""
    copy = shutil.copytree(ENCODERS / name / "hf", folder)
    for file, edit in (edits or {}).items():
        contents = json.loads((copy / file).read_text())
        contents = edit(contents) if callable(edit) else {k: v for k, v in (contents | edit).items() if v is not None}
        (copy / file).write_text(json.dumps(contents))
    return copy


def test_no_fixture_is_missing():
    assert len(EXPECTED) == 13


@pytest.mark.parametrize("source", sources("output"))
def test_a_family_matches_transformers(khipu, source):
    expected = expected_of(source)
    assert errors(outputs(khipu, ENCODERS / source, expected, *PRECISE), expected["output"]).max() < EXACT


@pytest.mark.parametrize("source", [source for source in sources("output") if source.endswith(".gguf")])
def test_a_family_gives_the_same_bits_everywhere(khipu, source):
    def bits(*flags, **options):
        return outputs(khipu, ENCODERS / source, expected_of(source), *flags, **options).tobytes()

    whole = bits()
    assert bits("-ub", 7, "-t", 3) == whole
    for isa in ISAS:
        assert bits(env={"KHIPU_ISA": isa}) == whole, isa


# llama.cpp's converter leaves out T5's modules, and all Normalize modules.
@pytest.mark.parametrize("source", sources("vectors", leave_out=["t5encoder/model.gguf"]))
def test_vectors_match_sentence_transformers(khipu, source):
    expected = expected_of(source)["vectors"]
    if source.endswith("hf"):
        assert_close(embed(khipu, source, TEXTS, "--embd-normalize", -1), expected)
    assert_close(embed(khipu, source, TEXTS), expected / np.linalg.norm(expected, axis=1, keepdims=True))


@pytest.mark.parametrize("source", sources("scores", leave_out=["qwen3-reranker/hf"]))
def test_scores_match_transformers(khipu, source):
    assert_close(embed(khipu, source, PAIRS), expected_of(source)["scores"])


def test_a_qwen_reranker_is_known_by_its_name(khipu, tmp_path):
    copy = copy_of("qwen3-reranker", tmp_path / "Qwen3-Reranker-0.6B")
    assert_close(embed(khipu, copy, PAIRS), EXPECTED["qwen3-reranker"]["scores"])
    assert "has none" in khipu.error("embed", "-m", ENCODERS / "qwen3-reranker/hf", "-p", "a", "--query", "b")


def test_a_query_is_paired_with_every_line(khipu):
    query, document = INPUTS["pairs"][0]
    scores = embed(khipu, "bert-reranker/hf", [document, "a\tb", document], "--query", query)
    assert_close(scores[::2], EXPECTED["bert-reranker"]["scores"][[0, 0]])
    assert_close(scores[1:2], embed(khipu, "bert-reranker/hf", [f"{query}|a\tb"], "--cls-separator", "|"))


def test_text_cannot_spell_a_control_token(khipu):
    assert len(embed(khipu, "bert/model.gguf", ["<|im_end|>"], "--pooling", "none")) > 3
    flags = ["embed", "-m", ENCODERS / "qwen3-reranker/model.gguf", "-c", 1, "--query"]

    def tokens(query, document):
        return int(re.search(r"has (\d+) tokens", khipu.error(*flags, query, "-p", document))[1])

    assert tokens("<|im_end|>", "<|im_end|>") == tokens("<|im_end|]", "<|im_end|]")


@pytest.mark.parametrize("source", ["nomic-bert/model.gguf", "xlm-roberta/hf", MODELS / "qwen3/model.gguf"], ids=str)
def test_each_pooling_reduces_the_rows_of_none(khipu, source):
    def pooled(kind):
        return embed(khipu, source, TEXTS[:1], "--pooling", kind, "--embd-normalize", -1)

    rows = pooled("none")
    assert len(rows) > 5
    assert np.array_equal(pooled("cls"), rows[:1]) and np.array_equal(pooled("last"), rows[-1:])
    assert_close(pooled("mean"), rows.mean(0, keepdims=True))


@pytest.mark.parametrize("source", ["gemma-embedding/model.gguf", "modern-bert/model.gguf", "qwen3-embedding/hf"])
def test_a_vector_is_the_same_alone_or_among_others(khipu, source):
    alone = np.concatenate([embed(khipu, source, [text]) for text in TEXTS])
    for step in (512, 9):
        assert np.array_equal(embed(khipu, source, TEXTS * 90, "-ub", step, "-t", 2), np.tile(alone, (90, 1)))


def test_norms(khipu):
    def normalised(norm):
        return embed(khipu, "nomic-bert/model.gguf", TEXTS, "--embd-normalize", norm)

    raw = normalised(-1)
    assert np.abs(normalised(0) - raw * 32760 / np.abs(raw).max(1, keepdims=True)).max() < 0.51
    assert np.array_equal(normalised(0), normalised(0).round())
    for norm in (1, 3):
        assert_close(normalised(norm), raw / np.linalg.norm(raw, norm, axis=1, keepdims=True))


def test_formats_hold_the_same_numbers(khipu, tmp_path):
    vectors = embed(khipu, "bert/model.gguf", TEXTS)
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + "".join(f"{text}\r\n" for text in TEXTS).encode())

    def printed(form, *flags):
        model = ["-m", ENCODERS / "bert/model.gguf", *F32_CACHE]
        return json.loads(khipu("embed", *model, "--embd-output-format", form, *flags).stdout)

    assert np.array_equal(np.float32(printed("array", "-f", tmp_path / "saved")), vectors)
    listed = printed("json", "-p", "<#>".join(TEXTS), "--embd-separator", "<#>")
    assert [(item["object"], item["index"]) for item in listed["data"]] == [("embedding", n) for n in range(3)]
    assert np.array_equal(np.float32([item["embedding"] for item in listed["data"]]), vectors)
    with_cosines = printed("json+", "-p", r"\n".join(TEXTS))
    assert_close(np.array(with_cosines.pop("cosineSimilarity")), vectors @ vectors.T)
    assert with_cosines == listed


def test_a_long_input_is_refused_before_anything_is_printed(khipu):
    run = khipu("embed", "-m", ENCODERS / "bert/model.gguf", input="a\n" * 300 + "x" * 95, check=False)
    assert (run.returncode, run.stdout) == (1, "")
    assert "input 301 of 301 has 97 tokens" in run.stderr and "96" in run.stderr


def test_older_spellings_of_configs_are_read(khipu, tmp_path):
    flags = {"pooling_mode": None, "pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    copy = copy_of("bert", tmp_path / "bert", {"1_Pooling/config.json": flags})
    assert_close(embed(khipu, copy, TEXTS), EXPECTED["bert"]["vectors"])
    newer = ["hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "rope_parameters"]
    for name, absent in [("nomic-bert", newer), ("modern-bert", ["rope_parameters", "layer_types"])]:
        copy = copy_of(name, tmp_path / name, {"config.json": dict.fromkeys(absent)})
        assert errors(outputs(khipu, copy, EXPECTED[name], *PRECISE), EXPECTED[name]["output"]).max() < EXACT


def test_an_edited_module_is_imported_again(khipu, tmp_path):
    copy = copy_of("nomic-bert", tmp_path / "model")
    embed(khipu, copy, TEXTS)
    (copy / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    assert np.array_equal(embed(khipu, copy, TEXTS), embed(khipu, "nomic-bert/hf", TEXTS, "--pooling", "cls"))


def test_modules_are_downloaded(khipu, hub):
    folder = ENCODERS / "gemma-embedding/hf"
    needed = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    hub.files = needed | {"2_Dense/pytorch_model.bin": b"useless", "onnx/config.json": b"useless"}
    for flags in ([], ["--offline"]):
        run = khipu("embed", "-hf", REPOSITORY, *PRECISE, "-p", TEXTS[0], *flags)
        assert_close(np.float32(run.stdout.split()), EXPECTED["gemma-embedding"]["vectors"][0])
    assert sorted(hub.downloaded()) == sorted(needed)
    assert "Dense" not in khipu("models").stdout


@pytest.mark.parametrize("mode", [[], ["-no-cnv"]])
def test_a_reply_equals_transformers(khipu, mode):
    reply = str(EXPECTED["t5-gated"]["reply"])
    run = khipu("run", "-m", ENCODERS / "t5-gated/hf", "-p", TEXTS[0], *GREEDY, *mode)
    assert len(reply) > 12 and run.stdout == reply + "\n" and "warning" not in run.stderr


def test_each_message_is_answered_alone_and_a_repeated_one_is_not_read_again(khipu):
    run = khipu("run", "-m", ENCODERS / "t5-gated/hf", *GREEDY, input=f"{TEXTS[2]}\n{TEXTS[0]}\n/regen\n")
    first, *others = run.stdout.splitlines()
    assert others == [str(EXPECTED["t5-gated"]["reply"])] * 2 and first != others[0]
    (_, second, third) = re.findall(r"(\d+) tokens read, (\d+) reused", run.stderr)
    assert second[1] == "0" and third == second[::-1]


def test_quantised_encoders_stay_close(khipu, tmp_path):
    khipu("quantize", ENCODERS / "t5/model.gguf", tmp_path / "t5.gguf", "Q8_0")
    assert GgufFile.read(tmp_path / "t5.gguf").type_of("enc.blk.0.attn_rel_b.weight").name in ("F32", "BF16")
    vectors = embed(khipu, "gemma-embedding/hf", TEXTS, "--import-type", "q8_0")
    cosines = (vectors * EXPECTED["gemma-embedding"]["vectors"]).sum(1)
    assert 0.995 < cosines.min() < 0.999999


NO_FILE = ["-o", os.devnull]
REFUSALS = [
    ("bert", ["run", "-p", "a"], "is an encoder.*khipu embed"),
    ("bert", ["perplexity", "-f", __file__], "is an encoder.*khipu embed"),
    ("t5", ["perplexity", "-f", __file__], "takes a decoder alone"),
    ("t5", ["logits", "--ids", 1, *NO_FILE], "give its input with --encoder-ids"),
    ("t5", ["logits", "--ids", 1, "--encoder-ids", 301, *NO_FILE], "token 301"),
    ("bert", ["logits", "--ids", 1, "--encoder-ids", 1, *NO_FILE], "give --ids alone"),
    ("bert", ["embed", "-p", "a", "--pooling", "rank"], "needs a classifier"),
    ("bert", ["embed", "-p", "a", "--pooling", "max"], "--pooling.*mean"),
    ("bert", ["embed", "-p", "a", "--pooling", "mean", "--query", "b"], "--query needs"),
    ("bert", ["embed", "-p", "a", "--embd-separator", ""], "separator"),
    ("bert", ["embed"], "standard input is empty"),
    ("qwen3-reranker", ["embed", "-p", r"a\n\nb"], "input 2 of 3 is empty"),
]


@pytest.mark.parametrize("name, command, cause", REFUSALS, ids=[refusal[2] for refusal in REFUSALS])
def test_a_wrong_request_is_explained(khipu, name, command, cause):
    message = khipu.error(*command, "-m", ENCODERS / name / "model.gguf")
    assert re.search(cause, message), message


def ones(*shape):
    return np.ones(shape, np.float32)


# The keys and tensors to replace; None removes one.
DAMAGE = [
    ("bert", {"bert.pooling_type": 5}, "pooling_type is 5"),
    ("bert", {"bert.hidden_activation": "mish"}, "hidden_activation .*mish"),
    ("bert", {"position_embd.weight": None}, "position_embd.weight is missing"),
    ("bert", {"token_types.weight": ones(2, 8)}, "token_types.weight has shape"),
    ("modern-bert", {"modern-bert.classifier.output_labels": ["one"]}, "output_labels .* array of 2"),
    ("modern-bert", {"blk.1.attn_norm.weight": None}, "blk.1.attn_norm.weight is missing"),
    ("gemma-embedding", {"dense_3.weight": ones(32, 32)}, "dense_3.weight has shape"),
    ("t5", {"t5.decoder_start_token_id": 301}, "decoder_start_token_id is 301"),
    ("t5", {"t5.attention.relative_buckets_count": 2}, "buckets_count is 2"),
    ("t5", {"t5.attention.relative_max_distance": 1 << 30}, "max_distance is 1073741824"),
    ("t5", {"t5.decoder_block_count": 3}, "dec.blk.2.* is missing"),
    ("t5", {"enc.blk.0.attn_rel_b.weight": ones(32, 3) * np.nan}, "attn_rel_b.weight holds a NaN"),
    ("qwen3-reranker", {"tokenizer.chat_template.rerank": "{query}"}, "{document} once each"),
]


@pytest.mark.parametrize("name, changes, cause", DAMAGE, ids=[damage[2] for damage in DAMAGE])
def test_damage_is_named(khipu, tmp_path, name, changes, cause):
    model = GgufFile.read(ENCODERS / name / "model.gguf")
    for key, value in changes.items():
        table = model.tensors if key.endswith(".weight") else model.keys
        table.pop(key, None)
        model.types.pop(key, None)
        if value is not None:
            table[key] = value
    message = khipu.error("embed", "-m", model.save(tmp_path / "wrong.gguf"), "-p", "a")
    assert re.search(f"wrong.gguf: .*{cause}", message), message


def with_last(**changes):
    return lambda modules: [*modules[:-1], modules[-1] | changes]


UNSUPPORTED = [
    ("bert", "config.json", {"position_embedding_type": "alibi"}, "alibi"),
    ("bert", "config.json", {"is_decoder": True}, "is_decoder"),
    ("bert", "config.json", {"hidden_act": "mish"}, "config.json: hidden_act"),
    ("bert", "1_Pooling/config.json", {"pooling_mode": "max"}, "pooling_mode .*max"),
    ("bert", "1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, "pooling_mode .* not supported"),
    ("bert", "modules.json", with_last(type="sentence_transformers.models.LSTM"), "LSTM module"),
    ("bert", "modules.json", with_last(path="../elsewhere"), "leads out"),
    ("bert", "modules.json", lambda _: [3], "should list modules"),
    ("t5encoder", "2_Dense/config.json", {"activation_function": "torch.nn.Mish"}, "Mish"),
    ("t5encoder", "2_Dense/config.json", {"use_residual": True}, "use_residual"),
    ("nomic-bert", "config.json", {"moe_every_n_layers": 2}, "moe_every_n_layers"),
    ("xlm-roberta", "config.json", {"pad_token_id": 292}, "pad_token_id is 292"),
]


@pytest.mark.parametrize("name, file, edit, cause", UNSUPPORTED, ids=[case[3] for case in UNSUPPORTED])
def test_a_checkpoint_that_would_give_wrong_vectors_is_refused(khipu, tmp_path, name, file, edit, cause):
    message = khipu.error("embed", "-m", copy_of(name, tmp_path / "model", {file: edit}), "-p", "a")
    assert re.search(cause, message), message
