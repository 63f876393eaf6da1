"""Whole tool loops through two agent frameworks, which run the tools themselves."""

import asyncio

import agents
import openai
import pydantic_ai
import pytest
from call_templates import TEMPLATES
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from reciter import reciter

CALL = '<tool_call>{"name": "count_knots", "arguments": {"cord": "02134", "depth": 2}}</tool_call>'
ANSWER = "It has seven."
# The model goes on from the marker of reasoning's end, which this template writes once it has the right result.
TEMPLATE = TEMPLATES["hermes"] + "{% if messages[-1].content == '7 on 02134' %}</think>{% endif %}"


@pytest.fixture
def client(serve, tmp_path):
    text = f"{CALL}<|im_end|></think>{ANSWER}"
    server = serve(
        "-m", reciter(tmp_path / "model.gguf", text, TEMPLATE, ["<tool_call>", "</tool_call>"], ["</think>"])
    )
    plain = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)
    return openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0, http_client=plain)


def count_knots(cord: str, depth: int) -> str:
    """Counts the knots of a cord."""
    return f"{depth + 5} on {cord}"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_openai_agents(client, kind, stream):
    agent = agents.Agent(name="reader", model=kind("any", client), tools=[agents.function_tool(count_knots)])
    config = agents.RunConfig(tracing_disabled=True, model_settings=agents.ModelSettings(include_usage=True))
    options = {"run_config": config, "max_turns": 2}

    async def run():
        if not stream:
            return await agents.Runner.run(agent, "How many?", **options)
        result = agents.Runner.run_streamed(agent, "How many?", **options)
        assert len([event async for event in result.stream_events()]) > 20
        return result

    result = asyncio.run(run())
    assert result.final_output == ANSWER and result.raw_responses[1].usage.input_tokens_details.cached_tokens > 0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel])
def test_pydantic_ai(client, kind, stream):
    agent = pydantic_ai.Agent(kind("any", provider=OpenAIProvider(openai_client=client)), tools=[count_knots])
    limits = pydantic_ai.UsageLimits(request_limit=2)

    async def run():
        if not stream:
            return (await agent.run("How many?", usage_limits=limits)).output
        async with agent.run_stream("How many?", usage_limits=limits) as result:
            return await result.get_output()

    assert asyncio.run(run()) == ANSWER
