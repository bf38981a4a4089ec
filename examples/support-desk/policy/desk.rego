package desk

import data.agent_control_specification.lib.combine
import data.agent_control_specification.lib.history
import data.agent_control_specification.lib.redact

verdict := combine.verdict(findings)

findings contains redact.verdict({"patterns": [redact.email]}) if input.intervention_point == "output"

findings contains history.limit_sum("refund", "amount", 500, "session")

findings contains {"decision": "escalate", "reason": "large_refund"} if {
	input.intervention_point == "pre_tool_call"
	input.tool.name == "refund"
	input.policy_target.value.amount > 100
}
