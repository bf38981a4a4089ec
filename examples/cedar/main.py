"""Decide refunds with Cedar: a team's permit, a limit on the tool, and advice."""

import asyncio
from pathlib import Path

from agent_control_specification import AgentControl, InterventionPoint

REFUNDS = [
    ("helpdesk", 19.99),
    ("helpdesk", 250),
    ("helpdesk", 5000),
    ("marketing", 5),
    ("helpdesk", [5000]),
]


async def main() -> None:
    control = AgentControl.from_path(str(Path(__file__).with_name("manifest.yaml")))
    for agent, amount in REFUNDS:
        result = await control.evaluate_intervention_point(
            InterventionPoint.PRE_TOOL_CALL,
            {
                "envelope": {"agent": {"id": agent}},
                "tool_call": {"name": "refund", "args": {"amount": amount}},
            },
        )
        verdict = result.verdict
        reason = f" ({verdict.reason})" if verdict.reason else ""
        print(f"{agent} refunds {amount}: {verdict.decision.value}{reason}")


asyncio.run(main())
