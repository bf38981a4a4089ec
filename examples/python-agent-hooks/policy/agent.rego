package agent

import data.agent_control_specification.lib.redact

verdict := {"decision": "deny", "reason": "private_channel"} if {
	not object.get(input.policy_target.value, "channel", null) in input.tool.channels
} else := redact.verdict({"patterns": [redact.email]})
