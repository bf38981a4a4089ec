package agent

import data.agent_control_specification.lib.redact

verdict := {"decision": "deny", "reason": "needs_staff"} if {
	input.tool.staff_only
} else := redact.verdict({"patterns": [redact.email]})
