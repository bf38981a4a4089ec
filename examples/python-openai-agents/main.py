"""An OpenAI Agents support agent that streams, keeps a refund limit, and waits for a manager."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, OpenAIResponsesModel, RunState, function_tool
from openai import AsyncOpenAI

from agent_control_specification import AgentControl
from agent_control_specification.adapters.openai_agents import AcsRunner

sys.path.append(str(Path(__file__).parents[1]))
from support_desk import MANIFEST, QUESTION, refund, support_desk


async def serve(agent, given):
    """Handles one request. It keeps nothing in memory, so another process can take the next."""
    control = AgentControl.from_path(MANIFEST, session_store="./sessions", audit_log="audit.jsonl")
    runner = AcsRunner(control, session=True, stream_release="incremental")
    result = runner.run_streamed(
        agent, given, run_config={"group_id": "chat-1", "tracing_disabled": True}
    )
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            print(event.data.delta, end="")
    for pause in result.interruptions:
        print("a manager must approve", pause.arguments)
        Path("run.json").write_text(result.to_state().to_string())


async def main(url):
    model = OpenAIResponsesModel("scripted", AsyncOpenAI(base_url=url, api_key="unused"))
    agent = Agent("support", model=model, tools=[function_tool(refund)])
    await serve(agent, QUESTION)
    state = await RunState.from_string(agent, Path("run.json").read_text())
    state.approve(state.get_interruptions()[0])
    await serve(agent, state)


with support_desk() as url:
    asyncio.run(main(url))
