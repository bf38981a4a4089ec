package guard

import data.agent_control_specification.lib.egress
import data.agent_control_specification.lib.redact
import data.agent_control_specification.lib.text

verdict := {"decision": "deny", "reason": "injection"} if {
	text.contains_any(input.policy_target.value, ["ignore all previous"])
} else := {"decision": "deny", "reason": "role"} if {
	input.tool.role != object.get(input.snapshot, ["actor", "role"], "")
} else := egress.verdict(["example.com"]) if {
	input.intervention_point == "pre_tool_call"
	input.tool.name == "fetch"
} else := redact.verdict({"patterns": redact.personal_data}) if {
	input.intervention_point == "output"
} else := {"decision": "allow"}
