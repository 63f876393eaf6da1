"""The routes' shapes, as llama-server's README and OpenAI's client have them."""

import json
import math

import numpy as np
import openai
import pytest
from chats import ask, computed, letters, say, tiny
from gguf_files import GgufFile
from reciter import CHATML, reciter
from serving import refusal
from test_encoders import ENCODERS, EXPECTED, GREEDY, INPUTS, PRECISE, TEXTS, assert_close
from tiny_models import EXACT, F32_CACHE, MODELS

HELLO = [say("user", "Hello")]
THINKING = CHATML + "{# <think> #}"
THOUGHT = {"template": THINKING, "markers": ["<think>", "</think>"]}


@pytest.fixture
def saying(serve, tmp_path):
    def start(text, *flags, **options):
        return serve("-m", reciter(tmp_path / "says.gguf", text, **options), *flags)

    return start


def chat(server, messages=HELLO, **options):
    """The reasoning, the content and the finish, which must be the same whole and streamed."""
    create = server.openai.chat.completions.create
    [whole] = create(model="any", messages=messages, **options).choices
    chunks = [chunk.choices[0] for chunk in create(model="any", messages=messages, stream=True, **options)]
    said = [getattr(whole.message, name, "") for name in ("reasoning_content", "content")]
    assert said == [
        "".join(getattr(chunk.delta, name, "") or "" for chunk in chunks) for name in ("reasoning_content", "content")
    ]
    assert [chunk.finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + [whole.finish_reason]
    return *said, whole.finish_reason


def test_a_chat_and_its_usage(saying):
    server = saying("Ñu 結び!", "-a", "knots")
    assert chat(server) == ("", "Ñu 結び!", "stop")
    assert chat(server, max_completion_tokens=5) == ("", "Ñu \ufffd", "length")
    *_, last = server.openai.chat.completions.create(
        model="x", messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    assert (last.choices, last.model, last.usage.completion_tokens) == ([], "knots", len("Ñu 結び!".encode()) + 1)
    assert last.usage.prompt_tokens == 3 + len("user\nHello\nassistant\n") == last.timings["cache_n"] + 1
    [model] = server.openai.models.list()
    assert (model.id, model.meta["n_ctx_train"]) == ("knots", 65536)


@pytest.mark.parametrize(("stop", "shown"), [("two", "one "), (["twice", "e t"], "on"), ("two!", "one two")])
def test_stop_strings(saying, stop, shown):
    assert chat(saying("one two"), stop=stop) == ("", shown, "stop")


def test_reasoning_is_told_apart_and_is_free_of_stops_and_grammars(saying):
    server = saying("<think>\nno END yet\n</think>\n\nyes END no", **THOUGHT)
    assert chat(server, stop="END") == ("no END yet", "yes ", "stop")
    assert chat(server, extra_body={"grammar": 'root ::= "Q"'}) == ("no END yet", "Q", "stop")
    assert chat(server, extra_body={"thinking_budget_tokens": 3}) == ("no", "yes END no", "stop")
    assert chat(server, extra_body={"reasoning_format": "none"})[1].startswith("<think>\nno END")


def test_reasoning_that_the_template_opens_and_a_continued_message(saying):
    template = CHATML.replace("assistant\n{%", "assistant\n<think>\n{%")
    server = saying("so</think>yes", **THOUGHT | {"template": template})
    assert chat(server) == ("so", "yes", "stop")
    begun = [*HELLO, say("assistant", "Well")]
    assert server.post("/apply-template", messages=begun)["prompt"].endswith("assistant\n<think>\n</think>Well")


@pytest.mark.parametrize(
    "template",
    [
        CHATML,
        "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}"
        + CHATML.replace("messages", "messages if m.role != 'system'"),
        "{% for m in messages[1:] %}{% if m.role in ['system', messages[loop.index0].role] %}"
        "{{ raise_exception('no') }}{% endif %}{% endfor %}" + CHATML,
    ],
    ids=["accepts", "hoists", "refuses"],
)
def test_late_system_messages_keep_their_places(saying, template):
    server = saying("a", template=template)
    roles = ["system", "developer", "user", "assistant", "developer", "user", "system", "assistant", "user"]
    prompt = server.post("/apply-template", messages=[say(role, f"#{at}") for at, role in enumerate(roles)])["prompt"]
    assert [part[0] for part in prompt.split("#")[1:]] == list("012345678")


def test_control_tokens_in_a_message_stay_text(saying):
    server = saying("a")
    sizes = [ask(server, [say("user", text)], logit_bias=None).usage.prompt_tokens for text in ("", "<|im_end|>")]
    assert sizes[1] - sizes[0] == len("<|im_end|>")


def test_logprobs_are_those_of_transformers(serve):
    server, expected = serve(*tiny("full"), *F32_CACHE), np.load(MODELS / "llama" / "expected.npz")
    reply = server.openai.completions.create(
        model="x", prompt=expected["ids"].tolist(), max_tokens=1, logprobs=301, temperature=5
    )
    found = {top["id"]: top["logprob"] for top in reply.choices[0].logprobs.content[0]["top_logprobs"]}
    row = expected["output"][-1]
    values = np.array([found[token] for token in range(0, 301, 1 if len(row) == 301 else 12)])
    assert np.abs(values - values[0] - (row - row[0])).max() < EXACT * row.std()
    assert (
        sum(map(math.exp, found.values())) == pytest.approx(1) and list(found.values()) == sorted(found.values())[::-1]
    )


def test_native_completion(saying):
    server = saying("ab\ncd")
    body = server.post(
        "/completion",
        prompt=["x", *server.post("/tokenize", content="A")["tokens"], "y"],
        stop=["d"],
        return_tokens=True,
    )
    assert (body["content"], body["stop_type"], body["stopping_word"], body["prompt"]) == ("ab\nc", "word", "d", "xAy")
    assert (len(body["tokens"]), body["tokens_evaluated"], body["has_new_line"], body["truncated"]) == (
        5,
        3,
        True,
        False,
    )
    *pieces, last = server.events("/completion", prompt="x", n_predict=2, n_probs=2, post_sampling_probs=True)
    assert [(piece["content"], piece["stop"]) for piece in pieces] == [("a", False), ("b", False)]
    assert pieces[0]["completion_probabilities"][0]["prob"] == 1 and (last["stop"], last["stop_type"]) == (
        True,
        "limit",
    )
    assert [body["tokens_evaluated"] for body in server.post("/completions", prompt=["a", [1, 2]])] == [1, 2]
    chosen = server.post("/completion", prompt="x", top_k=3, response_fields=["content", "generation_settings/top_k"])
    assert chosen == {"content": "ab\ncd", "generation_settings/top_k": 3}


def test_infill(saying):
    names = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
    server = saying("a\n  b\n c", control=names)
    fields = {"input_prefix": "P", "input_suffix": "<|file_sep|>", "prompt": "L", "samplers": ["top_k", "infill"]}
    body = server.post("/infill", **fields, input_extra=[{"filename": "f.c", "text": "T"}], n_indent=2)
    files = "<|repo_name|>myproject\n<|file_sep|>f.c\nT<|file_sep|>filename\n"
    assert body["prompt"] == files + "<|fim_prefix|>PL<|fim_suffix|><|file_sep|><|fim_middle|>"
    assert body["tokens_evaluated"] == 6 + len("myproject\nf.c\nTfilename\nPL<|file_sep|>")
    assert (body["content"], body["stop_type"]) == ("a\n  b\n ", "limit")
    assert server.post("/infill", **fields, t_max_predict_ms=1e-9, n_predict=7)["content"] in ("a\n", "a\n  b\n")
    assert "Infill is not supported" in refusal(saying("a").send("/infill", fields), 501)


def test_tokens_and_properties(saying):
    server = saying("", "-c", 99, "-np", 3, "--temp", 0.5)
    assert server.post("/tokenize", content="é<s>", with_pieces=True)["tokens"] == [
        {"id": 0xC3, "piece": [0xC3]},
        {"id": 0xA9, "piece": [0xA9]},
        {"id": 256, "piece": "<s>"},
    ]
    assert server.post("/tokenize", content="<s>", parse_special=False)["tokens"] == list(b"<s>")
    assert server.post("/detokenize", tokens=[97, 256, 0xC3])["content"] == "a<s>\ufffd"
    properties = server.get("/props").json()
    assert (properties["total_slots"], properties["chat_template"], properties["eos_token"]) == (
        3,
        CHATML,
        "<|im_end|>",
    )
    assert properties["default_generation_settings"]["params"]["temperature"] == 0.5
    assert [(slot["id"], slot["n_ctx"]) for slot in server.get("/slots").json()] == [(0, 99), (1, 99), (2, 99)]
    assert "--metrics" in refusal(server.get("/metrics"), 501) and refusal(server.get("/nothing"), 404)


@pytest.mark.parametrize("stream", [False, True])
def test_the_context_limits_a_prompt_with_an_error_and_a_reply_without(saying, stream):
    server = saying("a" * 30, "-c", 30)
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as caught:
        ask(server, [say("user", "a" * 50)], stream=stream)
    assert [caught.value.body[name] for name in ("type", "n_prompt_tokens", "n_ctx")] == [
        "exceed_context_size_error",
        69,
        30,
    ]
    body = server.post("/completion", prompt="x" * 20)
    assert (body["content"], body["truncated"]) == ("a" * 10, True)


def test_a_failure_within_a_stream_is_its_last_event(saying):
    server = saying("a")
    with pytest.raises(openai.APIError, match="no token can be chosen"):
        list(
            ask(server, HELLO, stream=True, logit_bias=None, extra_body={"grammar": 'root ::= ""', "ignore_eos": True})
        )


def test_response_format(serve):
    server = serve(*tiny("full"))
    schema = {
        "type": "object",
        "properties": {"n": {"enum": [7]}},
        "required": ["n"],
        "additionalProperties": False,
        "not": {"minProperties": 3},
    }
    reply = ask(
        server,
        HELLO,
        max_tokens=200,
        response_format={"type": "json_schema", "json_schema": {"name": "n", "schema": schema}},
    )
    assert json.loads(reply.choices[0].message.content) == {"n": 7} and "not" in reply.warnings[0]


@pytest.mark.parametrize("kind", ["full", "window", "hybrid"])
def test_a_slot_is_saved_erased_and_restored(serve, tmp_path, kind):
    server = serve(*tiny(kind), "--slot-save-path", tmp_path)
    question = [say("user", letters(0, 200))]
    first = ask(server, question, extra_body={"id_slot": 2})
    size = first.usage.total_tokens - 1
    saved = server.post("/slots/2?action=save", filename="a b.bin")
    assert (saved["n_saved"], saved["n_written"]) == (size, (tmp_path / "a b.bin").stat().st_size)
    assert server.post("/slots/2?action=erase")["n_erased"] == size
    assert ask(server, question, max_tokens=0).cache["miss"] == "new"

    other = serve(*tiny(kind), "--slot-save-path", tmp_path, "--cache-disk", 0)
    assert other.post("/slots/0?action=restore", filename="a b.bin")["n_restored"] == size
    reply = ask(other, [*question, say("assistant", first.choices[0].message.content), *HELLO])
    assert reply.usage.prompt_tokens - computed(reply) == size
    (tmp_path / "cut").write_bytes((tmp_path / "a b.bin").read_bytes()[:-9])
    for name, cause in [("cut", "cut short"), ("none", "cannot open"), ("../a b.bin", "plain name")]:
        assert cause in refusal(other.send("/slots/0?action=restore", {"filename": name}))


def test_embeddings_are_those_of_sentence_transformers(serve):
    server = serve("-m", ENCODERS / "bert" / "hf", *PRECISE, "-ub", 4)
    expected = EXPECTED["bert"]["vectors"]
    expected = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    for encoding in (openai.omit, "float"):  # the client's own choice is base64
        reply = server.openai.embeddings.create(model="any", input=TEXTS * 50, encoding_format=encoding)
        assert_close(np.array([item.embedding for item in reply.data]), np.tile(expected, (50, 1)))
    assert server.post("/embedding", content=TEXTS[1])[0]["embedding"] == [reply.data[1].embedding]
    assert "exceeds" in refusal(server.send("/v1/embeddings", {"input": "a " * 9999}))
    assert "encoder" in refusal(server.send("/completion", {"prompt": "a"}))
    assert "--reranking" in refusal(server.send("/rerank", {"query": "a", "documents": ["a"]}), 501)


def test_reranking_gives_the_scores_of_transformers_best_first(serve):
    server = serve("-m", ENCODERS / "bert-reranker" / "hf", *PRECISE, "--reranking")
    query, document = INPUTS["pairs"][0]
    results = server.post("/v1/rerank", query=query, documents=["a", document, "b"])["results"]
    scores = {result["index"]: result["relevance_score"] for result in results}
    assert scores[1] == pytest.approx(EXPECTED["bert-reranker"]["scores"].ravel()[0], abs=1e-4)
    assert list(scores.values()) == sorted(scores.values())[::-1]
    best = server.post("/rerank", query=query, texts=["a", document, "b"], top_n=1)
    assert best == [{"index": results[0]["index"], "score": results[0]["relevance_score"]}]


def test_an_encoder_and_decoder_reply_as_transformers_does(serve):
    server, expected = serve("-m", ENCODERS / "t5-gated" / "hf", *GREEDY), EXPECTED["t5-gated"]
    bodies = [server.post("/completion", prompt=TEXTS[0]) for _ in range(2)]
    assert [body["content"] for body in bodies] == [str(expected["reply"])] * 2
    assert [body["cache"]["miss"] for body in bodies] == ["new", None]


def test_weights_that_differ_under_one_name_are_not_reused(serve, tmp_path):
    model, counts = GgufFile.read(MODELS / "llama" / "model.gguf"), []
    for _ in range(2):
        model.tensors["blk.0.attn_k.weight"][3, 3] += 1
        server = serve("-m", model.save(tmp_path / "model.gguf"))
        counts.append(server.post("/completion", prompt="A" * 90, n_predict=1)["timings"]["cache_n"])
        server.stop()
    assert counts == [0, 0]
