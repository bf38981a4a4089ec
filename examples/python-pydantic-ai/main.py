"""A Pydantic AI support agent that streams, keeps a refund limit, and waits for a manager."""

import asyncio
import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agent_control_specification import AgentControl
from agent_control_specification.adapters.pydantic_ai import AcsCapability

sys.path.append(str(Path(__file__).parents[1]))
from support_desk import MANIFEST, QUESTION, refund, support_desk


async def show(_context, events):
    async for event in events:
        if event.event_kind == "part_start" and event.part.part_kind == "text":
            print(event.part.content, end="")
        elif event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
            print(event.delta.content_delta, end="")


async def serve(model, prompt=None, **resumed):
    """Handles one request. It keeps nothing in memory, so another process can take the next."""
    control = AgentControl.from_path(MANIFEST, session_store="./sessions", audit_log="audit.jsonl")
    guard = AcsCapability(control, session=True, stream_release="incremental")
    agent = Agent(
        model, tools=[refund], output_type=[str, DeferredToolRequests], capabilities=[guard]
    )
    result = await agent.run(prompt, conversation_id="chat-1", event_stream_handler=show, **resumed)
    Path("messages.json").write_bytes(result.all_messages_json())
    return result.output


async def main(url):
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="unused"))
    [pause] = (await serve(model, QUESTION)).approvals
    print("a manager must approve", pause.args)
    history = ModelMessagesTypeAdapter.validate_json(Path("messages.json").read_bytes())
    answers = DeferredToolResults(approvals={pause.tool_call_id: True})
    await serve(model, message_history=history, deferred_tool_results=answers)


with support_desk() as url:
    asyncio.run(main(url))
