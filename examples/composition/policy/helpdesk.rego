package helpdesk

import data.agent_control_specification.lib.text

verdict := {"decision": "deny", "reason": "off_topic"} if {
	text.contains_any(input.policy_target.value, data.refused_topics)
} else := {"decision": "allow"}
