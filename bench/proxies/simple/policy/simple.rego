package simple

verdict := {"decision": "deny", "reason": "unapproved_model"} if {
	input.policy_target.value.model != "approved"
} else := {"decision": "deny", "reason": "over_limit"} if {
	input.policy_target.value.amount > 1000
} else := {"decision": "allow"}
