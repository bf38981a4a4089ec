package agent

import data.agent_control_specification.lib.redact

verdict := {"decision": "deny", "reason": "outside_docs"} if {
	input.intervention_point == "pre_tool_call"
	not regex.match(`^docs/\w+\.md$`, object.get(input.policy_target.value, "path", ""))
} else := redact.verdict({"patterns": [redact.email]})
