package guard

# A word in the target, such as deny_output, says which verdict it gets at which point.
text := json.marshal(input.policy_target.value)

word(verb) := concat("_", [verb, input.intervention_point])

says(verb) if contains(text, word(verb))

hidden := json.unmarshal(replace(text, word("hide"), "[hidden]"))

verdict := {"decision": "deny", "reason": "denied"} if says("deny")

else := {"decision": "escalate", "reason": "risky"} if says("ask")

else := "no verdict" if says("fail")

else := {"decision": "deny", "reason": text, "message": text} if says("quote")

else := {"decision": "transform", "transform": {"path": "$policy_target", "value": hidden}} if says("hide")

else := {"decision": "deny", "reason": "spent"} if {
	says("once")
	input.snapshot.envelope.budgets.model_call_count > 0
}

else := {"decision": "deny", "reason": "from_mallory"} if {
	input.snapshot.caller == "mallory"
	input.intervention_point == "post_tool_call"
}

else := {"decision": "allow"}
