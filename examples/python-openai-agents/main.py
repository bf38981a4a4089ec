"""An OpenAI Agents run with two parallel tool calls. The model is told why one was denied."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from agent_control_specification import AgentControl, guard_openai_agents_runner

sys.path.append(str(Path(__file__).parents[1]))
from scripted_model import ScriptedModel

MANIFEST = Path(__file__).with_name("manifest.yaml")
SCRIPT = (
    [("refund", {"order": 1, "amount": 40}), ("refund", {"order": 2, "amount": 900})],
    "I refunded the first order. For the second, write to dana@example.com.",
)


@function_tool
def refund(order: int, amount: int) -> str:
    """Pays an order back."""
    return f"refunded {amount} for order {order}"


async def main(url):
    runner = guard_openai_agents_runner(AgentControl.from_path(MANIFEST), Runner)
    async with AsyncOpenAI(base_url=url, api_key="unused") as client:
        agent = Agent("support", model=OpenAIResponsesModel("scripted", client), tools=[refund])
        result = await runner.run(agent, "Refund both of my orders.")
    for item in result.new_items:
        if item.type == "tool_call_output_item":
            print("tool:", item.output)
    print("answer:", result.final_output)


set_tracing_disabled(True)
with ScriptedModel(*SCRIPT) as model:
    asyncio.run(main(model.url))
