"""A tool loop on the `openai` client, whose last answer is streamed and redacted."""

import json
import sys
from pathlib import Path

from openai import OpenAI

from agent_control_specification import (
    AgentControl,
    AgentControlBlocked,
    guard_openai_client,
    run_sync,
)

sys.path.append(str(Path(__file__).parents[1]))
from scripted_model import ScriptedModel

MANIFEST = Path(__file__).with_name("manifest.yaml")
TOOLS = {
    "find_order": lambda args: {"order": args["order"], "status": "delayed"},
    "cancel_order": lambda args: {"cancelled": args["order"]},
}
SCRIPT = (
    [("find_order", {"order": 1042}), ("cancel_order", {"order": 1042})],
    "It is delayed. To cancel it, write to dana@example.com.",
)

control = AgentControl.from_path(MANIFEST)


def use_tool(call):
    name, args = call.function.name, json.loads(call.function.arguments)
    try:
        result = run_sync(control.run_tool(name, args, TOOLS[name], tool_call_id=call.id)).value
    except AgentControlBlocked as blocked:
        result = {"error": blocked.result.verdict.reason}
    print(f"{name}: {result}")
    return {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}


with ScriptedModel(*SCRIPT) as model:
    client = guard_openai_client(control, OpenAI(base_url=model.url, api_key="unused"))

    messages = [
        {"role": "user", "content": "I am sam@example.com. Cancel order 1042 if it is late."}
    ]
    reply = client.chat.completions.create(model="scripted", messages=messages).choices[0].message
    print("the model read:", model.requests[0]["messages"][0]["content"])
    messages += [reply, *map(use_tool, reply.tool_calls)]

    stream = client.chat.completions.create(model="scripted", messages=messages, stream=True)
    pieces = [choice.delta.content or "" for chunk in stream for choice in chunk.choices]
    print("answer:", "".join(pieces))
