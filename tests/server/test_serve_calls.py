"""Calls in each format are read as reference Jinja prints them, and are held to their schemas."""

import json
import random

import jsonschema
import pytest
from call_templates import TEMPLATES, markers, printed
from chats import say, tiny
from random_schemas import random_parameters
from reciter import CHATML, reciter
from serving import refusal

CHAT = "/v1/chat/completions"
ASKED = [say("user", "Tie it.")]
KNOT = {
    "cord": {"type": "string"},
    "note": {"type": "string"},
    "count": {"type": "integer", "minimum": 1},
    "tight": {"type": "boolean"},
    "colours": {"type": "array", "items": {"enum": ["red", "it's"]}},
    "maker": {"anyOf": [{"type": "object", "properties": {"age": {"type": "number"}}}, {"type": "null"}]},
}
GIVEN = {"count": 12345678901234567, "tight": True, "cord": "02134", "colours": ["it's", "red"], "maker": {"age": 0.5}}
CALLS = [("knot", GIVEN | {"note": ' <b>"é"</b>\n\\ '}), ("count", {})]


def tool(name, parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [tool("knot", {"type": "object", "properties": KNOT, "required": ["cord"]}), tool("count", {"properties": {}})]


def calling(calls, as_text=False):
    functions = [{"name": name, "arguments": json.dumps(given) if as_text else given} for name, given in calls]
    listed = [{"id": f"call0000{n}", "type": "function", "function": one} for n, one in enumerate(functions)]
    return {"role": "assistant", "content": "", "tool_calls": listed}


def calls_of(choice):
    functions = [call["function"] for call in choice["message"].get("tool_calls", [])]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def is_valid(value, schema):
    return jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker()).is_valid(value)


def saying(serve, tmp_path, text, template=TEMPLATES["hermes"]):
    return serve("-m", reciter(tmp_path / "model.gguf", text, template, control=markers(template)))


def samples(server, seed, count, likely, **fields):
    """Any token may be drawn. Those that end an open-ended part are made likelier."""
    closers = server.post("/tokenize", content="".join(['":}]),<|im_end|>', *likely]))["tokens"]
    bias = [[token, 4] for token in set(closers)]
    free = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "logit_bias": bias, "max_tokens": 700}
    body = server.post(CHAT, messages=ASKED, seed=seed, n=count, **free, **fields)
    assert "warnings" not in body
    return [choice for choice in body["choices"] if choice["finish_reason"] != "length"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_printed_calls_are_read_and_streamed_in_pieces(serve, tmp_path, name):
    calls = CALLS[:1] if name == "bare" else CALLS
    server = saying(serve, tmp_path, printed(TEMPLATES[name], calling(calls)), TEMPLATES[name])
    for choice in ["auto", "required"]:
        [whole] = server.post(CHAT, messages=ASKED, tools=TOOLS, tool_choice=choice)["choices"]
        assert (calls_of(whole), whole["message"]["content"], whole["finish_reason"]) == (calls, "", "tool_calls")
    # Sent back, the calls are printed as they were written, and so are found in the cache.
    replayed = server.post("/apply-template", messages=[*ASKED, whole["message"]], tools=TOOLS)["prompt"]
    assert printed(TEMPLATES[name], calling(calls)) in replayed
    with server.openai.chat.completions.stream(model="any", messages=ASKED, tools=TOOLS) as events:
        pieces = sum(event.type == "tool_calls.function.arguments.delta" for event in events)
        assert calls_of(events.get_final_completion().choices[0].to_dict()) == calls
    assert pieces == 2 if name == "listed" else pieces > 10  # there the id comes last


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_random_models_calls_fit_their_schemas(serve, tmp_path, name):
    text, finished = TEMPLATES[name], 0
    server = serve("-m", reciter(tmp_path / "random.gguf", None, text, control=markers(text)))
    for seed in range(12):
        chance = random.Random(f"{name}{seed}")
        schemas = {function: random_parameters(chance) for function in ["f", "f.g", "h"]}
        fields = {"tools": [tool(*pair) for pair in schemas.items()], "tool_choice": "required"}
        for choice in samples(server, seed, 8, markers(text), parallel_tool_calls=seed % 3 == 0, **fields):
            finished += 1
            calls = calls_of(choice)
            assert choice["message"]["content"] == "" and (len(calls) == 1 or (calls and seed % 3 == 0)), choice
            assert all(is_valid(given, schemas[function]) for function, given in calls), (calls, schemas)
    assert finished > 40


def test_a_thousand_answers_of_a_random_model_fit_their_schemas(serve):
    server, answers = serve(*tiny("full")), set()
    for seed in range(90):
        schema = random_parameters(random.Random(seed))
        wanted = {"type": "json_schema", "json_schema": {"name": "any", "schema": schema}}
        for choice in samples(server, seed, 16, [], response_format=wanted):
            answers.add((seed, choice["index"]))
            assert is_valid(json.loads(choice["message"]["content"]), schema), (choice, schema)
    assert len(answers) > 1000


def test_a_call_is_held_to_its_tools_from_its_trigger_on(serve, tmp_path):
    server = saying(serve, tmp_path, 'I will. <tool_call>{"name": "untie", "arguments": {"count": 0}}</tool_call>')
    schema = {"properties": {"count": {"enum": [1, 2]}}, "required": ["count"]}
    fields = {"tools": [tool("knot", schema)], "parallel_tool_calls": False, "seed": 1}
    [choice] = server.post(CHAT, messages=ASKED, **fields)["choices"]
    [(name, given)] = calls_of(choice)
    assert (choice["message"]["content"], name, is_valid(given, schema)) == ("I will.", "knot", True)


def test_every_form_of_tool_choice(serve, tmp_path):
    text = TEMPLATES["hermes"]
    server = serve("-m", reciter(tmp_path / "random.gguf", None, text, control=markers(text)))
    named = [{"type": "function", "function": {"name": name}} for name in "abc"]
    tools = [tool(name, {"properties": {}}) for name in "abc"]

    def chosen(choice, **fields):
        found = samples(server, 1, 24, markers(text), tools=tools, tool_choice=choice, **fields)
        return {name for one in found for name, _ in calls_of(one) or [(None, None)]}

    assert chosen("none") == {None}
    assert chosen("required") == {"a", "b", "c"}
    assert chosen(named[1]) == {"b"}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": named[1:]}}
    assert chosen(allowed) == {"b", "c"}
    allowed["allowed_tools"]["mode"] = "auto"
    assert chosen(allowed) == {None, "b", "c"}
    unknown = {"type": "function", "function": {"name": "untie"}}
    assert "one of the tools" in refusal(server.send(CHAT, {"messages": ASKED, "tools": tools, "tool_choice": unknown}))

    either = samples(server, 1, 32, markers(text), tools=tools, json_schema={"type": "string", "maxLength": 0})
    assert {one["message"]["content"] for one in either} == {"", '""'}


def test_a_faulty_schema_is_relaxed_with_a_warning_that_names_it(serve, tmp_path):
    server = saying(serve, tmp_path, printed(TEMPLATES["hermes"], calling([("knot", {"cord": [1], "count": 4})])))
    odd = {"properties": {"cord": {"type": "str"}, "count": {"type": "integer", "multipleOf": 3}}}
    tools = [tool("knot", odd), tool("loop", {"$ref": "#"}), tool("never", {"type": "string"})]
    body = server.post(CHAT, messages=ASKED, tools=tools)
    assert calls_of(body["choices"][0]) == [("knot", {"cord": [1], "count": 4})]
    words = ["knot: at #/properties/cord", "knot: at #/properties/count, multipleOf", "loop: the", "never: the"]
    assert all(f"the tool {part}" in warning for part, warning in zip(words, body["warnings"], strict=True))
    # The second request finds the grammar ready, and so logs nothing.
    assert server.post(CHAT, messages=ASKED, tools=tools)["warnings"] == body["warnings"]
    assert server.log().count("multipleOf") == 1


def test_tools_past_the_limit_of_a_grammar_can_still_be_called(serve, tmp_path):
    server = saying(serve, tmp_path, printed(TEMPLATES["hermes"], calling([("z", {"any": 1})])))
    tools = [tool(name, {"properties": {"pick": {"enum": list(range(90_000))}}}) for name in "abcdefghijklz"]
    body = server.post(CHAT, messages=ASKED, tools=tools)
    assert calls_of(body["choices"][0]) == [("z", {"any": 1})] and "too large" in body["warnings"][-1]


def test_a_template_without_tools_is_told_of_them(serve, tmp_path):
    strict = "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    strict += "{{ raise_exception('take turns') }}{% endif %}{% endfor %}" + CHATML
    reply = printed(TEMPLATES["hermes"], calling(CALLS))
    server = saying(serve, tmp_path, reply, strict)
    [choice] = server.post(CHAT, messages=ASKED, tools=TOOLS)["choices"]
    assert calls_of(choice) == CALLS
    history = [*ASKED, choice["message"], say("tool", "tied"), say("tool", "3"), say("user", "Thanks.")]
    prompt = server.post("/apply-template", messages=history, tools=TOOLS)["prompt"]
    assert json.dumps(TOOLS[0]) in prompt and f"assistant\n{reply}<|im_end|>" in prompt
    assert "tied\n</tool_response>\n<tool_response>\n3\n</tool_response>\nThanks." in prompt


def test_any_history_of_calls_is_accepted(serve, tmp_path):
    checks = "{% if m.tool_calls | length > 1 or call.id | length != 9 %}{{ raise_exception('no') }}{% endif %}"
    text = TEMPLATES["glm"].replace("<tool_call>", checks + "<tool_call>")
    text = text.replace("{{ m.content }}", "{{ m.content }}{{ m.tool_call_id }}")
    server, turn = saying(serve, tmp_path, "OK.", text), calling([("knot", {"cord": "a"}), ("count", {})], True)
    turn["tool_calls"][0]["id"] = "toolu_0123456789"
    turn["tool_calls"][1]["function"]["arguments"] = '{"cut sh'
    results = [say("tool", "second") | {"tool_call_id": "call00001"}]
    results.append(say("tool", "first") | {"tool_call_id": "toolu_0123456789"})
    prompt = server.post("/apply-template", messages=[*ASKED, turn, *results], tools=TOOLS)["prompt"]
    places = [prompt.index(part) for part in ["<tool_call>knot", "first", "<tool_call>count</tool_call>", "second"]]
    assert places == sorted(places) and "toolu" not in prompt


def test_channels_are_held_to_calls_and_to_a_schema(serve, tmp_path):
    control = ["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|constrain|>", "<|call|>", "<|return|>"]
    server = serve("-m", reciter(tmp_path / "random.gguf", None, "gpt-oss", control=control))
    schema = {"properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
    likely = ["<|end|>"]
    called = samples(server, 1, 24, likely, tools=[tool("knot", schema)], tool_choice="required")
    assert len(called) > 10 and all(is_valid(calls_of(one)[0][1], schema) for one in called)
    answered = samples(server, 1, 24, likely, json_schema=schema)
    assert len(answered) > 10 and all(is_valid(json.loads(one["message"]["content"]), schema) for one in answered)
    assert any("reasoning_content" in one["message"] for one in called + answered)


def test_a_schema_holds_after_the_reasoning_and_its_budget(serve, tmp_path):
    text = CHATML + "<think>\n"
    server = serve("-m", reciter(tmp_path / "random.gguf", None, text, markers=["<think>", "</think>"]))
    found = samples(server, 1, 8, [], json_schema={"const": "yes"}, thinking_budget_tokens=6)
    assert [one["message"]["content"] for one in found] == ['"yes"'] * 8
    assert max(len(one["message"].get("reasoning_content", "")) for one in found) in range(1, 8)


def test_a_stop_string_ends_a_reply_before_its_calls(serve, tmp_path):
    server = saying(serve, tmp_path, "On it" + printed(TEMPLATES["hermes"], calling(CALLS[1:])))
    [stopped] = server.post(CHAT, messages=ASKED, tools=TOOLS, stop=["it"])["choices"]
    assert (stopped["message"]["content"], calls_of(stopped)) == ("On ", [])
    deltas = [one["choices"][0]["delta"] for one in server.events(CHAT, messages=ASKED, tools=TOOLS, stop=["item"])]
    before = deltas[: next(n for n, delta in enumerate(deltas) if "tool_calls" in delta) + 1]
    assert "".join(delta.get("content") or "" for delta in before) == "On it"
