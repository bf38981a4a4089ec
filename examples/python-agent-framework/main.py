"""An Agent Framework support agent that streams, keeps a refund limit, and waits for a manager."""

import asyncio
import json
import sys
from pathlib import Path

from agent_framework import Agent, AgentSession, Content, Message
from agent_framework.openai import OpenAIChatCompletionClient

from agent_control_specification import AgentControl
from agent_control_specification.adapters.agent_framework import AcsMiddleware

sys.path.append(str(Path(__file__).parents[1]))
from support_desk import MANIFEST, QUESTION, refund, support_desk


async def serve(client, given, session):
    """Handles one request. It keeps nothing in memory, so another process can take the next."""
    control = AgentControl.from_path(MANIFEST, session_store="./sessions", audit_log="audit.jsonl")
    guard = AcsMiddleware(control, session=True, stream_release="incremental")
    stream = Agent(client, tools=[refund], middleware=[guard]).run(
        given, session=session, stream=True
    )
    async for update in stream:
        print(update.text, end="")
    for pause in (await stream.get_final_response()).user_input_requests:
        print("a manager must approve", pause.function_call.arguments)
        Path("run.json").write_text(json.dumps([session.to_dict(), pause.to_dict()]))


async def main(url):
    client = OpenAIChatCompletionClient("scripted", base_url=url, api_key="unused")
    await serve(client, QUESTION, AgentSession(session_id="chat-1"))
    session, pause = json.loads(Path("run.json").read_text())
    answer = Message("user", [Content.from_dict(pause).to_function_approval_response(True)])
    await serve(client, answer, AgentSession.from_dict(session))


with support_desk() as url:
    asyncio.run(main(url))
