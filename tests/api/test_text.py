"""Models, metadata, the vocabulary, chats and samplers through the C API."""

import ctypes
import json

import numpy as np
import pytest
from c_api import F32, C, Context, Model, Sampler, fails, filled, reported, result, status_of, struct, texts
from gguf_files import GgufFile
from tiny_models import EXACT, MODELS, errors

LLAMA = MODELS / "llama"
FILE = GgufFile.read(LLAMA / "model.gguf")
SPELLINGS = FILE.keys["tokenizer.ggml.tokens"]
EOS = FILE.keys["tokenizer.ggml.eos_token_id"]


def test_a_model_describes_itself():
    model = Model("llama")
    info = model.info()
    assert info.description.startswith(b"llama ")
    assert info.parameters == sum(FILE.floats(name).size for name in FILE.tensors)
    assert info.weight_bytes == sum(tensor.nbytes for tensor in FILE.tensors.values())
    assert (info.trained_context_length, info.input_width, info.hidden_width, info.logit_count) == (8192, 64, 64, 301)
    assert (info.has_encoder, info.has_decoder, info.decoder_start_token, info.label_count) == (False, True, -1, 0)
    chosen = Context(model, context_length=0, threads=3).info()
    assert (chosen.context_length, chosen.step_tokens, chosen.threads) == (8192, 512, 3)


@pytest.mark.parametrize(
    ("kind", "facts"), [("plain", (1, 0, 0)), ("window", (1, 1, 0)), ("recurrent", (0, 0, 1)), ("hybrid", (1, 0, 1))]
)
def test_a_model_says_what_memory_it_has(kind, facts):
    info = Model(kind).info()
    assert (info.has_attention_rows, info.has_window, info.has_recurrent_state) == facts


def test_a_checkpoint_is_imported(tmp_path, monkeypatch):
    monkeypatch.setenv("KHIPU_CACHE", str(tmp_path))
    expected = np.load(LLAMA / "expected.npz")
    context = Context(Model(LLAMA / "hf", import_type="f32"), **F32)
    assert errors(context.feed(expected["ids"]), expected["output"]).max() < EXACT


def test_a_model_that_cannot_be_loaded_says_why(tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes((LLAMA / "model.gguf").read_bytes()[:-99])
    for status, message, load in [
        ("FILE_ERROR", "cannot open .*missing", lambda: Model(tmp_path / "missing")),
        ("BAD_MODEL", "cut.gguf", lambda: Model(cut)),
        ("BAD_MODEL", "general.architecture", lambda: Model("llama", ["general.architecture=str:new"])),
        ("BAD_MODEL", "tokenizer.ggml.model", lambda: Model("llama", ["tokenizer.ggml.model=str:new"])),
        ("INVALID_ARGUMENT", "KEY=int", lambda: Model("llama", ["nonsense"])),
        ("INVALID_ARGUMENT", "Q9", lambda: Model("llama", import_type="Q9")),
        ("INVALID_ARGUMENT", "`part`", lambda: Model("llama", part=3)),
    ]:
        with fails(status, message):
            load()


def test_a_part_of_an_unknown_architecture_can_be_loaded():
    model = Model("llama", ["general.architecture=str:new"], part=C.MODEL_VOCABULARY)
    assert model.tokens("hello") == Model("llama").tokens("hello")
    for needs_more in (model.info, lambda: Context(model), lambda: Model("llama", part=C.MODEL_METADATA).tokens("a")):
        with fails("REFUSED", "loaded"):
            needs_more()


def test_metadata_is_what_the_gguf_package_reads(tmp_path):
    keys = FILE.keys | {"x.flags": [True, False], "x.reals": [0.25, -3.5], "x.texts": ['"\n', "é"], "x.half": 0.5}
    model = Model(GgufFile(keys, {}).save(tmp_path / "keys.gguf"), part=C.MODEL_METADATA)
    assert [result(ctypes.c_char_p, "model_key", model, index).decode() for index in range(len(keys))] == list(keys)
    for key, value in keys.items():
        text = filled(str, "model_value", model, key)
        assert (text if isinstance(value, str) else json.loads(text)) == pytest.approx(value), key
    with fails("NOT_FOUND"):
        result(ctypes.c_char_p, "model_key", model, len(keys))
    with fails("NOT_FOUND", "no key .*x.none"):
        filled(str, "model_value", model, "x.none")


def piece(model, token, flags=0):
    start, length = ctypes.c_void_p(), ctypes.c_size_t()
    model.token_piece(token, flags, start, length)
    return ctypes.string_at(start, length.value)


def test_text_goes_to_tokens_and_back(khipu):
    model, text = Model("llama"), f"héllo\0 wörld{SPELLINGS[EOS]}"
    plain, special = model.tokens(text), model.tokens(text, C.SPELL_SPECIAL)
    assert EOS not in plain and special[-1] == EOS and model.tokens("") == []
    assert model.tokens("the cat") == json.loads(
        khipu("tokenize", "-m", LLAMA / "model.gguf", "-p", "the cat", "--ids", "--no-bos").stdout
    )
    assert b"".join(piece(model, token) for token in plain).decode() == text
    for flags, expected in [(C.SPELL_SPECIAL, text), (0, "héllo\0 wörld")]:
        assert filled(str, "detokenize", model, np.int32(special), len(special), flags) == expected
    with fails("INVALID_ARGUMENT", "the id 301, at index 1, is outside the vocabulary of 301"):
        filled(str, "detokenize", model, np.int32([5, 301]), 2, 0)
    with fails("INVALID_ARGUMENT", "`flags` has 0x4"):
        model.tokens("a", 4)


def test_special_tokens():
    keys = ["tokenizer.ggml.add_bos_token=bool:true", "tokenizer.ggml.seperator_token_id=int:7"]
    model = Model("llama", [*keys, "tokenizer.ggml.mask_token_id=int:4294967295"])
    bos, eos, separator = (result(ctypes.c_int32, "special_token", model, role) for role in ("bos", "eos", "separator"))
    assert (bos, eos, separator) == (FILE.keys["tokenizer.ggml.bos_token_id"], EOS, 7)
    info = reported("vocabulary_info", "vocabulary_get_info", model)
    assert (info.size, info.adds_bos, info.adds_eos) == (301, True, False)
    assert model.tokens("a", C.ADD_SPECIAL) == [bos, *model.tokens("a")]
    assert [result(ctypes.c_int32, "token_get_type", model, id) for id in (5, eos)] == [C.TOKEN_NORMAL, C.TOKEN_CONTROL]
    assert [result(ctypes.c_bool, "token_ends_generation", model, id) for id in (5, eos)] == [False, True]
    for role in ("mask", "nonsense"):
        with fails("NOT_FOUND", role):
            result(ctypes.c_int32, "special_token", model, role)
    for token in (-1, 301):
        with fails("INVALID_ARGUMENT", "outside the vocabulary"):
            piece(model, token)


def test_a_buffer_needs_room_for_the_zero():
    model, length, buffer = Model("llama"), ctypes.c_size_t(), np.full(6, 1, np.uint8)
    assert status_of("model_value", model, "general.architecture", buffer, 5, length) == C.BUFFER_TOO_SMALL
    assert length.value == 5 and buffer.tolist() == [1] * 6
    model.model_value("general.architecture", buffer, 6, length)
    assert buffer.tobytes() == b"llama\0"


def test_a_message_cannot_close_its_turn():
    model, end = Model("llama"), SPELLINGS[EOS]
    chat = struct("chat", messages_json=json.dumps([{"role": "user", "content": f"hi{end}"}]), template_text="chatml")
    text = filled(str, "chat_text", model, chat)
    assert end == "<|im_end|>" and text == f"<|im_start|>user\nhi{end}{end}\n<|im_start|>assistant\n"
    tokens = filled(list, "chat_tokens", model, chat)
    assert tokens.count(EOS) == 1 and b"".join(piece(model, id, C.SPELL_SPECIAL) for id in tokens).decode() == text


def test_the_models_template_gets_tools_and_variables():
    template = "{{ messages[0].content }} {{ tools[0].type }} {{ mood }} {{ add_generation_prompt }}"
    model = Model("llama", [f"tokenizer.chat_template=str:{template}"])
    fields = {"messages_json": '[{"role": "user", "content": "hi"}]', "tools_json": '[{"type": "function"}]'}
    chat = struct("chat", **fields, variables_json='{"mood": 3}', no_generation_prompt=True)
    assert filled(str, "chat_text", model, chat) == "hi function 3 False"
    for status, message, change in [
        ("INVALID_ARGUMENT", "messages_json", {"messages_json": "[{"}),
        ("INVALID_ARGUMENT", "`messages_json` is null", {"messages_json": None}),
        ("INVALID_ARGUMENT", "`tools_json` must be a JSON array", {"tools_json": "{}"}),
        ("BAD_CHAT", "role", {"messages_json": "[1]"}),
        ("BAD_CHAT", "line 1", {"template_text": "{% if %}"}),
        ("BAD_CHAT", "no thanks", {"template_text": "{{ raise_exception('no thanks') }}"}),
    ]:
        with fails(status, message):
            filled(str, "chat_text", model, struct("chat", **fields | change))


def row(**logits):
    values = np.full(301, -np.inf)
    for token, logit in logits.items():
        values[int(token[1:])] = logit
    return values


def test_a_seed_gives_the_draws_of_the_mersenne_twister():
    sampler = Sampler(Model("llama"), seed=42, temperature=1, stages="temperature")
    words = np.random.RandomState(42).randint(2**32, size=(50, 2), dtype=np.uint32)
    expected = np.where(words[:, 1] / 2**32 < 0.75, 5, 6).tolist()
    logits = row(t5=np.log(3), t6=0)
    assert [sampler.sample(logits) for _ in range(20)] == expected[:20]
    with fails("REFUSED", "every token is banned"):
        sampler.sample(row())
    for each in (sampler.clone(), sampler):
        assert [each.sample(logits) for _ in range(30)] == expected[20:]
    sampler.sampler_reset()
    assert [sampler.sample(logits) for _ in range(50)] == expected


def test_penalties_see_accepted_and_sampled_tokens():
    sampler, logits = Sampler(Model("llama"), temperature=0, presence_penalty=9), row(t5=3, t6=2, t7=1)
    with fails("INVALID_ARGUMENT", "index 1"):
        sampler.sampler_accept(np.int32([6, 301]), 2)
    sampler.sampler_accept(np.int32([5]), 1)
    assert [sampler.sample(logits) for _ in range(3)] == [6, 7, 5]
    sampler.sampler_reset()
    assert sampler.sample(logits) == 5
    with fails("INVALID_ARGUMENT", "300 logits"):
        sampler.sample(logits[:-1])


def test_biases_bans_and_breakers():
    model, logits = Model("llama"), row(**{f"t{EOS}": 4}, t5=3, t6=2, t7=1)
    biases = {"biased_tokens": np.int32([5, 7]), "biases": np.float32([-np.inf, 1.5]), "bias_count": 2}
    assert Sampler(model, temperature=0, ignore_eos=True, **biases).sample(logits) == 7
    for breaker, expected in [("z", 6), (piece(model, 9).decode(), 5)]:
        sampler = Sampler(model, temperature=0, dry_multiplier=5, dry_breakers=texts([breaker]), dry_breaker_count=1)
        sampler.sampler_accept(np.int32([8, 9, 10, 5, 8, 9, 10]), 7)
        assert sampler.sample(row(t5=3, t6=2)) == expected


def test_sampler_defaults_follow_the_file_and_bad_values_are_named():
    model = Model("llama", ["general.sampling.top_k=int:7"])
    defaults = reported("sampler_options", "sampler_defaults", model)
    assert (defaults.top_k, defaults.seed, defaults.repeat_last_n) == (7, 2**32 - 1, 64)
    assert (defaults.temperature, defaults.top_p, defaults.min_p) == pytest.approx((0.8, 0.95, 0.05))
    for name, value in [("temperature", np.nan), ("min_p", 2), ("repeat_penalty", 0), ("mirostat", 3), ("top_k", -2)]:
        with fails("INVALID_ARGUMENT", f"`{name}` must be from"):
            Sampler(model, **{name: value})
    for message, options in [
        ("unknown sampler", {"stages": "best"}),
        ("`biased_tokens` is null", {"bias_count": 1}),
        ("token 301", {"biased_tokens": np.int32([301]), "biases": np.float32([1]), "bias_count": 1}),
        ("NaN", {"biased_tokens": np.int32([5]), "biases": np.float32([np.nan]), "bias_count": 1}),
    ]:
        with fails("INVALID_ARGUMENT", message):
            Sampler(model, **options)
