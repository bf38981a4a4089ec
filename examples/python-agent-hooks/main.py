"""An agent-hooks host whose interceptor is an ACS policy."""

import asyncio
from pathlib import Path

from agent_hooks import AgentContextBuilder, InterceptionBlocked, InterceptionEmitter

from agent_control_specification import AcsInterceptor, AgentControl

# A model would choose these calls.
POSTS = [
    {"channel": "support", "text": "sam@example.com cannot log in"},
    {"channel": "board", "text": "hello"},
]


async def main():
    control = AgentControl.from_path(Path(__file__).with_name("manifest.yaml"))
    emitter = InterceptionEmitter().register(AcsInterceptor(control))
    contexts = AgentContextBuilder(agent_id="support", framework="example", session_id="1")

    for number, args in enumerate(POSTS):
        context = contexts.pre_tool_call(call_id=str(number), name="post", args=args)
        try:
            await emitter.emit(context)
        except InterceptionBlocked as blocked:
            print("blocked:", blocked.result.verdict.reason)
        else:
            print("posted:", context["tool_call"]["args"])


asyncio.run(main())
