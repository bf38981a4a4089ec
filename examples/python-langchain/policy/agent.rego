package agent

import data.agent_control_specification.lib.redact

verdict := {"decision": "escalate", "reason": "writes_data"} if {
	input.intervention_point == "pre_tool_call"
	input.tool.writes
} else := redact.verdict({"patterns": [redact.email]})
