package agent

value := input.policy_target.value

verdict := {"decision": "deny", "reason": "over_limit", "message": "Refunds stop at 100."} if {
	input.intervention_point == "pre_tool_call"
	not within_limit
} else := {"decision": "transform", "transform": {"path": "$policy_target.kwargs.content", "value": hidden}} if {
	input.intervention_point == "post_model_call"
	text := value.kwargs.content
	is_string(text)
	hidden := regex.replace(text, `\d{16}`, "[card]")
	hidden != text
} else := {"decision": "allow"}

within_limit if {
	is_number(value.amount)
	value.amount <= 100
}
