"""What each adapter adds to an agent's run of ten tool calls, with a scripted model on loopback.

Guarded and plain runs take turns, and each figure is a median.
"""

import argparse
import asyncio
import contextvars
import statistics
import sys
import time
import uuid
from pathlib import Path

from agent_control_specification import AgentControl

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(EXAMPLES))
from scripted_model import ScriptedModel  # noqa: E402

CALLS = 10
CHAT = contextvars.ContextVar("chat")
SCRIPT = [*([("find_order", {"number": number})] for number in range(CALLS)), "All have shipped."]
MANIFEST = EXAMPLES / "support-desk/manifest.yaml"
MODEL_POINTS = """
  pre_model_call: {policy_target: $.model_request, policy: {id: desk}}
  post_model_call: {policy_target: $.model_response, policy: {id: desk}}"""


async def find_order(number: int) -> str:
    """Finds an order."""
    return f"order {number} has shipped"


def current_chat(_context):
    return CHAT.get()


def langchain(url, control):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from agent_control_specification.adapters.langchain import AcsMiddleware

    guards = [AcsMiddleware(control, session=current_chat)] if control else []
    agent = create_agent(
        ChatOpenAI(model="m", base_url=url, api_key="unused"), [find_order], middleware=guards
    )
    return lambda: agent.ainvoke({"messages": [("user", "hi")]})


def openai_agents(url, control):
    import agents
    from openai import AsyncOpenAI

    from agent_control_specification.adapters.openai_agents import AcsRunner

    agents.set_tracing_disabled(True)
    model = agents.OpenAIResponsesModel("m", AsyncOpenAI(base_url=url, api_key="unused"))
    agent = agents.Agent("support", model=model, tools=[agents.function_tool(find_order)])
    runner = AcsRunner(control, session=current_chat) if control else agents.Runner
    return lambda: runner.run(agent, "hi", max_turns=CALLS + 1)


def pydantic_ai(url, control):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from agent_control_specification.adapters.pydantic_ai import AcsCapability

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="unused"))
    guards = [AcsCapability(control, session=current_chat)] if control else []
    agent = Agent(model, tools=[find_order], capabilities=guards)
    return lambda: agent.run("hi")


def agent_framework(url, control):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    from agent_control_specification.adapters.agent_framework import AcsMiddleware

    client = OpenAIChatCompletionClient("m", base_url=url, api_key="unused")
    guards = [AcsMiddleware(control, session=current_chat)] if control else []
    agent = Agent(client, tools=[find_order], middleware=guards)
    return lambda: agent.run("hi")


async def measure(model, runs, rounds):
    """Returns the median milliseconds of each run. The first rounds warm it up."""
    times = [[] for _ in runs]
    for _ in range(rounds + 3):
        for run, taken in zip(runs, times, strict=True):
            model.replies[:], model.requests[:] = SCRIPT, []
            CHAT.set(str(uuid.uuid4()))
            started = time.perf_counter()
            await run()
            taken.append((time.perf_counter() - started) * 1000)
            if model.replies or "has shipped" not in str(model.requests[-1]):
                raise SystemExit("a run did not follow its script")
    return [statistics.median(taken[3:]) for taken in times]


async def main(rounds):
    desk = AgentControl.from_path(MANIFEST)
    text = MANIFEST.read_text().replace("./policy", str(MANIFEST.with_name("policy")))
    points = "intervention_points:"
    every_point = AgentControl.from_native(text.replace(points, points + MODEL_POINTS))
    allowing = AgentControl.from_native(
        text.replace("data.desk.verdict", """'{"decision": "allow"}'""")
    )
    print(
        "| Python | Plain run | A policy that allows | The support desk | With the model points |"
    )
    print("|---|---|---|---|---|")
    with ScriptedModel() as model:
        for build in langchain, openai_agents, pydantic_ai, agent_framework:
            runs = [build(model.url, control) for control in (None, allowing, desk, every_point)]
            plain, *guarded = await measure(model, runs, rounds)
            added = [f"{(ms - plain) / CALLS:.2f} ms ({ms / plain - 1:.0%})" for ms in guarded]
            print(f"| {build.__name__} | {plain:.0f} ms | {' | '.join(added)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    asyncio.run(main(parser.parse_args().rounds))
