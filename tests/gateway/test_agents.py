"""Agent frameworks complete a call, its result and an answer. The engine is scripted."""

import asyncio

import openai
import pytest

from tests.gateway.support import call_to, says

QUESTION = f"What is the weather? {says('<think>I ask.</think>' + call_to('Oslo'))}"
ANSWER = "It is sunny in Oslo."


def weather(city: str) -> str:
    """Tells the weather in a city."""
    return says(f"It is sunny in {city}.")


@pytest.mark.parametrize("streamed", [False, True])
def test_an_openai_agents_agent_with_default_settings(gateway, streamed):
    agents = pytest.importorskip("agents")
    # Its tracing would call OpenAI.
    agents.set_tracing_disabled(True)
    agent = agents.Agent("Helper", model="agent", tools=[agents.function_tool(weather)])

    async def final_output():
        async with gateway.client(openai.AsyncOpenAI) as client:
            config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client))
            if not streamed:
                return (await agents.Runner.run(agent, QUESTION, run_config=config)).final_output
            result = agents.Runner.run_streamed(agent, QUESTION, run_config=config)
            async for _ in result.stream_events():
                pass
            return result.final_output

    assert asyncio.run(final_output()) == ANSWER


@pytest.mark.parametrize("options", [{}, {"streaming": True}, {"use_responses_api": True}])
def test_a_langchain_agent(gateway, monkeypatch, options):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    create_agent = pytest.importorskip("langchain.agents").create_agent
    chat_model = pytest.importorskip("langchain_openai").ChatOpenAI
    model = chat_model(model="agent", base_url=gateway.url, api_key="unused", **options)
    result = create_agent(model, [weather]).invoke({"messages": [("user", QUESTION)]})
    assert [message.type for message in result["messages"]] == ["human", "ai", "tool", "ai"]
    assert result["messages"][-1].text == ANSWER
