package chat

import data.agent_control_specification.lib.combine
import data.agent_control_specification.lib.messages
import data.agent_control_specification.lib.redact

verdict := combine.verdict(findings)

point := input.intervention_point

target := input.policy_target.value

at_model if point in {"pre_model_call", "post_model_call"}

findings contains {"decision": "deny", "reason": "forbidden"} if {
	at_model
	contains(messages.text, "FORBIDDEN")
}

findings contains messages.redact_text({"patterns": [`\d{16}`], "replacement": "[card]"}) if at_model

findings contains {"decision": "deny", "reason": "over_limit"} if target.amount > 1000

findings contains {"decision": "escalate", "reason": "large"} if target.amount == 500

findings contains {"decision": "transform", "transform": {"path": "$policy_target.amount", "value": 1}} if target.amount < 1

findings contains {"decision": "deny", "reason": "poisoned"} if {
	point == "post_tool_call"
	contains(json.marshal(target), "POISON")
}

findings contains redact.verdict({"patterns": [`pin \d+`], "replacement": "[pin]"}) if point == "post_tool_call"

findings contains {"decision": "allow", "result_labels": ["untrusted"]} if {
	point == "post_tool_call"
	input.tool.name == "fetch"
}

findings contains {"decision": "deny", "reason": "tainted"} if {
	point == "pre_tool_call"
	input.tool.name == "send"
	"untrusted" in input.snapshot.ifc.source_labels
}
