"""A streaming tool loop on the async `anthropic` client."""

import asyncio
import sys
from pathlib import Path

from anthropic import AsyncAnthropic

from agent_control_specification import (
    AgentControl,
    AgentControlBlocked,
    guard_anthropic_client,
    guard_tool,
)

sys.path.append(str(Path(__file__).parents[1]))
from scripted_model import ScriptedModel

MANIFEST = Path(__file__).with_name("manifest.yaml")
FILES = {"docs/release.md": "Ask lee@example.com to sign the build.", ".env": "TOKEN=1234"}
SCRIPT = (
    [("read_file", {"path": "docs/release.md"}), ("read_file", {"path": ".env"})],
    "Someone must sign the build. It may be lee@example.com.",
)

control = AgentControl.from_path(MANIFEST)
read_file = guard_tool(control, "read_file", lambda args: FILES[args["path"]])


async def use_tool(block):
    result = {"type": "tool_result", "tool_use_id": block.id}
    try:
        result["content"] = await read_file(block.input)
    except AgentControlBlocked as blocked:
        result |= {"content": blocked.result.verdict.reason, "is_error": True}
    print(f"{block.input['path']}: {result['content']}")
    return result


async def main(url):
    client = guard_anthropic_client(control, AsyncAnthropic(base_url=url, api_key="unused"))
    messages = [{"role": "user", "content": "How do I make a release?"}]
    while True:
        async with client.messages.stream(model="m", max_tokens=99, messages=messages) as stream:
            async for text in stream.text_stream:
                print(text, end="")
            reply = await stream.get_final_message()
        if reply.stop_reason != "tool_use":
            break
        results = [await use_tool(block) for block in reply.content if block.type == "tool_use"]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
    print()
    await client.close()


with ScriptedModel(*SCRIPT) as model:
    asyncio.run(main(model.url))
