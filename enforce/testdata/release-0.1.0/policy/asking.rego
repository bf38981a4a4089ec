package asking

verdict := {"decision": "escalate", "reason": "asked"} if {
	input.policy_target.value.ask_at == input.intervention_point
} else := {"decision": "allow"}
