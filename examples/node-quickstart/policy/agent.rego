package agent

value := input.policy_target.value

# The first rule of the chain that matches decides.
verdict := {"decision": "deny", "reason": "outside_recipient"} if {
	calls("send_email")
	not inside_recipient
} else := hide_codes("$policy_target.body", value.body) if {
	calls("send_email")
} else := hide_codes("$policy_target.choices[0].message.content", value.choices[0].message.content) if {
	input.intervention_point == "post_model_call"
} else := {"decision": "escalate", "reason": "refund"} if {
	calls("refund")
} else := {"decision": "allow"}

calls(tool) if {
	input.intervention_point == "pre_tool_call"
	input.tool.name == tool
}

inside_recipient if regex.match(`^[\w.+-]+@example\.com$`, value.to)

hide_codes(path, text) := {
	"decision": "transform",
	"transform": {"path": path, "value": regex.replace(text, `TRACK-\d+`, "[hidden]")},
} if {
	text != null
	regex.match(`TRACK-\d+`, text)
}
