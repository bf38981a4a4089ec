"""An agent-hooks host, here Microsoft Agent Framework, whose interceptor is an ACS policy."""

import asyncio
import sys
from pathlib import Path

from agent_framework import Agent, create_agent_hooks_middleware
from agent_framework.openai import OpenAIChatCompletionClient

from agent_control_specification import AcsInterceptor, AgentControl

sys.path.append(str(Path(__file__).parents[1]))
from scripted_model import ScriptedModel

SCRIPT = (
    [("post", {"channel": "support", "text": "sam@example.com cannot log in"})],
    [("post", {"channel": "board", "text": "hello"})],
    "I may not post to the board.",
)


def post(channel: str, text: str) -> str:
    """Posts to a channel."""
    print(f"posted to {channel}: {text}")
    return "posted"


control = AgentControl.from_path(Path(__file__).with_name("manifest.yaml"), unbound_points="skip")
hooks = create_agent_hooks_middleware([AcsInterceptor(control)])
with ScriptedModel(*SCRIPT) as model:
    client = OpenAIChatCompletionClient("scripted", base_url=model.url, api_key="unused")
    print(asyncio.run(Agent(client, tools=[post], middleware=[hooks]).run("Tell everyone.")).text)
