"""A team's manifest judges the input, and the company's, which it extends, the output."""

import asyncio
from pathlib import Path

from agent_control_specification import AgentControl, AgentControlBlocked


def agent(question):
    return "Write to pat@example.org and ask for a new one."


async def main():
    control = AgentControl.from_path(Path(__file__).with_name("manifest.yaml"))
    for question in ["My badge is broken.", "What is Pat's SALARY?"]:
        try:
            print((await control.run(question, agent)).value)
        except AgentControlBlocked as blocked:
            print(blocked)


asyncio.run(main())
