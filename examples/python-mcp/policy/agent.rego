package agent

import data.agent_control_specification.lib.redact

verdict := {"decision": "deny", "reason": "closed_table"} if {
	input.intervention_point == "pre_tool_call"
	not object.get(input.policy_target.value, "table", null) in input.tool.tables
} else := redact.verdict({"patterns": [redact.email]})
