"""Once an agent has read the payroll, keep it from the public web."""

import asyncio
from pathlib import Path

from agent_control_specification import AgentControl, AgentControlBlocked, JsonValue, LabelTracker


def tool(args: JsonValue) -> str:
    return "done"


async def main() -> None:
    control = AgentControl.from_path(str(Path(__file__).with_name("manifest.yaml")))
    # One tracker for each conversation. It starts with the label of the user's prompt.
    tracker = LabelTracker(["public"])
    conversation = control.with_label_tracker(tracker)
    for name in ["web_search", "read_payroll", "message_hr", "web_search"]:
        try:
            await conversation.run_tool(name, {"text": "salaries"}, tool)
            print(f"{name}: ran, labels are now {', '.join(tracker.labels)}")
        except AgentControlBlocked as blocked:
            print(f"{name}: blocked ({blocked.result.verdict.reason})")


asyncio.run(main())
