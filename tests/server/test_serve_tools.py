"""Tool calls through the three protocols, with their publishers' own clients."""

import json

import anthropic
import pytest
from chats import say
from reciter import reciter

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for call in m.tool_calls or [] %}<tool_call>"
    "{{ {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}"
    "</tool_call>{% endfor %}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)
CALLS = [("knot", {"cord": "02134", "count": 2}), ("count", {})]
WRITTEN = "".join(f"<tool_call>{json.dumps({'name': name, 'arguments': given})}</tool_call>" for name, given in CALLS)
FUNCTIONS = [{"name": name, "parameters": {"type": "object"}} for name, _ in CALLS]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
ASKED = [say("user", "Tie it.")]


@pytest.fixture
def server(serve, tmp_path):
    markers = {"control": ["<tool_call>", "</tool_call>"], "markers": ["<think>", "</think>"]}
    return serve("-m", reciter(tmp_path / "calls.gguf", f"<think>so</think>OK.{WRITTEN}", TEMPLATE, **markers))


def claude(server):
    plain = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
    return anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0, http_client=plain).messages


@pytest.mark.parametrize("stream", [False, True])
def test_a_loop_through_chat_completions(server, stream):
    completions, request = server.openai.chat.completions, {"model": "any", "messages": ASKED, "tools": TOOLS}
    if stream:
        with completions.stream(**request) as events:
            [choice] = events.get_final_completion().choices
    else:
        [choice] = completions.create(**request).choices
    message = choice.message
    assert (message.reasoning_content, message.content, choice.finish_reason) == ("so", "OK.", "tool_calls")
    assert [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls] == CALLS
    assert len({call.id for call in message.tool_calls}) == 2
    if not stream:
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "done"}
        prompt = server.post("/apply-template", messages=[*ASKED, message.to_dict(), result])["prompt"]
        assert f"<think>so</think>OK.{WRITTEN}<|im_end|>\n<|im_start|>tool\ndone" in prompt


@pytest.mark.parametrize("stream", [False, True])
def test_a_loop_through_responses(server, stream):
    tools = [*({"type": "function"} | function for function in FUNCTIONS), {"type": "web_search"}]
    responses, request = server.openai.responses, {"model": "any", "instructions": "Be brief.", "tools": tools}
    if stream:
        with responses.stream(**request, input="Tie it.") as events:
            kinds = [event.item.type for event in events if event.type == "response.output_item.done"]
            reply = events.get_final_response()
        assert kinds == [item.type for item in reply.output]
    else:
        reply = responses.create(**request, input="Tie it.")
    thought, _, *calls = reply.output
    assert (thought.content[0].text, reply.output_text, reply.status) == ("so", "OK.", "completed")
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS and "web_search" in reply.warnings[0]
    result = {"type": "function_call_output", "call_id": calls[0].call_id, "output": "done"}
    items = [item.to_dict(warnings=False) for item in reply.output]
    again = responses.create(**request, input=[*ASKED, *items, result], max_output_tokens=2)
    assert (
        again.status == "incomplete" and again.usage.input_tokens_details.cached_tokens >= reply.usage.input_tokens - 1
    )
    assert again.usage.input_tokens == reply.usage.total_tokens + 3 + len("\ntool\ndone\nassistant\n")


@pytest.mark.parametrize("stream", [False, True])
def test_a_loop_through_messages(server, stream):
    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in FUNCTIONS]
    messages, request = claude(server), {"model": "any", "system": "Be brief.", "tools": tools}
    if stream:
        with messages.stream(**request, messages=ASKED, max_tokens=999) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**request, messages=ASKED, max_tokens=999)
    thought, text, *calls = reply.content
    assert (thought.thinking, text.text, reply.stop_reason) == ("so", "OK.", "tool_use")
    assert [(call.name, call.input) for call in calls] == CALLS
    result = {"type": "tool_result", "tool_use_id": calls[0].id, "content": [{"type": "text", "text": "done"}]}
    history = [*ASKED, say("assistant", reply.content), say("user", [result])]
    again = messages.create(**request, messages=history, max_tokens=2)
    size = reply.usage.input_tokens + reply.usage.output_tokens + 3 + len("\ntool\ndone\nassistant\n")
    assert again.usage.input_tokens + again.usage.cache_read_input_tokens == size and again.stop_reason == "max_tokens"
    assert messages.count_tokens(**request, messages=history).input_tokens == size


def test_streams_end_with_their_report_and_items_have_openais_prefixes(server):
    tools = [{"type": "function"} | function for function in FUNCTIONS]
    events = server.events("/v1/responses", input="Tie it.", tools=tools, return_progress=True)
    assert [item["id"].split("_")[0] for item in events[-1]["response"]["output"]] == ["rs", "msg", "fc", "fc"]
    assert any("prompt_progress" in event for event in events) and events[-1]["timings"]["predicted_n"] > 0
    last = server.events("/v1/messages", messages=ASKED)[-1]
    assert last["type"] == "message_stop" and "cache" in last and "timings" not in last


def test_two_messages_of_the_assistants_stay_apart(server):
    def size(*texts):
        messages = [*ASKED, *(say("assistant", text) for text in texts), *ASKED]
        return claude(server).count_tokens(model="any", messages=messages).input_tokens

    assert size("One.", "Two.") == size("One.\nTwo.")


def test_choices_and_limits(server):
    def ask(**fields):
        [choice] = server.openai.chat.completions.create(model="any", messages=ASKED, tools=TOOLS, **fields).choices
        return [call.function.name for call in choice.message.tool_calls or []], choice.finish_reason

    assert ask(tool_choice="none") == ([], "stop")
    assert ask(parallel_tool_calls=False) == (["knot"], "tool_calls")
    assert ask(max_tokens=30) == ([], "length")


def test_a_call_that_is_cut_short_says_so(server):
    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in FUNCTIONS]
    reply = claude(server).create(model="any", messages=ASKED, tools=tools, max_tokens=50)
    assert ([block.type for block in reply.content], reply.stop_reason) == (["thinking", "text"], "max_tokens")
    tools = [{"type": "function"} | function for function in FUNCTIONS]
    call = server.openai.responses.create(model="any", input="Tie it.", tools=tools, max_output_tokens=50).output[-1]
    assert call.status == "incomplete" and call.arguments == '{"cord": "02'
