"""A support agent whose tool calls are allowed, transformed, denied and escalated."""

import asyncio
from pathlib import Path

from agent_control_specification import AgentControl, AgentControlBlocked, ApprovalResolution

TOOLS = {
    "find_order": lambda args: {"order": args["order"], "status": "delayed"},
    "find_customer": lambda args: {"customer": args["customer"], "card": "4111 1111 1111 1111"},
    "delete_account": lambda args: {"deleted": args["customer"]},
    "refund": lambda args: {"refunded": args["amount"]},
}

# A model would choose these calls.
PLAN = [
    ("find_order", {"order": 1042}),
    ("find_customer", {"customer": 7}),
    ("delete_account", {"customer": 7}),
    ("refund", {"order": 1042, "amount": 250}),
]


async def ask_supervisor(point, result):
    amount = result.policy_input["policy_target"]["value"]["amount"]
    print(f"  escalate ({result.verdict.reason}): the supervisor approves {amount}")
    return ApprovalResolution.allow(result.action_identity)


async def main():
    manifest = Path(__file__).with_name("manifest.yaml")
    control = AgentControl.from_path(manifest, approval_resolver=ask_supervisor)

    for name, args in PLAN:
        print(name, args)
        try:
            call = await control.run_tool(name, args, TOOLS[name])
        except AgentControlBlocked as blocked:
            print(f"  deny ({blocked.result.verdict.reason}): the tool did not run")
        else:
            print(f"  {call.post_tool_call_result.verdict.decision.value}: {call.value}")


asyncio.run(main())
