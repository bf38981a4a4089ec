"""One policy for every adapter, and a way to see what it was shown."""

import json

from agent_control_specification import AgentControl
from support import manifest

SECRET = "sk-12345678"
DENIED_TOOL = "Blocked by policy at pre_tool_call: forbidden\nNot here."

# It denies "forbidden", escalates "risky" and hides the secret, wherever in the target.
RULES = """package p
text := json.marshal(input.policy_target.value)
verdict := {"decision": "allow"} if {
    not input.intervention_point in active
} else := {"decision": "deny", "reason": "forbidden", "message": "Not here."} if {
    contains(text, "forbidden")
} else := {"decision": "escalate", "reason": "risky"} if {
    contains(text, "risky")
} else := {"decision": "transform", "transform": {"path": "$policy_target", "value": hidden}} if {
    contains(text, "sk-12345678")
    hidden := json.unmarshal(replace(text, "sk-12345678", "[hidden]"))
} else := {"decision": "allow"}
"""
TOOL_POINTS = ("pre_tool_call", "post_tool_call")
MODEL_POINTS = ("pre_model_call", "post_model_call")


class Watched(AgentControl):
    async def evaluate_intervention_point(self, point, snapshot, mode="enforce"):
        result = await super().evaluate_intervention_point(point, snapshot, mode)
        if result.policy_input:
            self.seen.append((result.policy_input["intervention_point"], result.policy_input))
        return result

    @property
    def points(self):
        return [point for point, _ in self.seen]

    def snapshots(self, point):
        return [shown["snapshot"] for name, shown in self.seen if name == point]


def control_at(*active, without=(), targets=None, **options):
    """Returns a control whose policy acts at the given points and allows at the others."""
    document = manifest(without=without, targets=targets)
    for name in document["policies"]:
        document["policies"][name] = {"type": "rego", "query": "data.p.verdict"}
    modules = {"p.rego": f"{RULES}\nactive := {json.dumps(active)}"}
    control = Watched.from_native(document, modules=modules, **options)
    control.seen = []
    return control


def public_names(value):
    return [name for name in dir(value) if not name.startswith("_")]


def lookups(*queries):
    return [("lookup", {"query": query}) for query in queries]
