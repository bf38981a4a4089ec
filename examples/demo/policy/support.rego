package support

# The first rule of the chain that matches decides.
verdict := {"decision": "deny", "reason": "staff_only"} if {
	input.tool.name == "delete_account"
} else := {"decision": "escalate", "reason": "large_refund"} if {
	input.intervention_point == "pre_tool_call"
	input.tool.name == "refund"
	not small_refund
} else := {
	"decision": "transform",
	"reason": "card_hidden",
	"transform": {"path": "$policy_target.card", "value": "[hidden]"},
} if {
	input.intervention_point == "post_tool_call"
	input.policy_target.value.card
} else := {"decision": "allow"}

# Stated this way round, a missing or odd amount needs approval too.
small_refund if {
	is_number(input.policy_target.value.amount)
	input.policy_target.value.amount <= input.tool.needs_approval_above
}
