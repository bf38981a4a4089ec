package bank

args := input.policy_target.value

pre := {"decision": "deny", "reason": "frozen"} if {
	input.snapshot.account.frozen
} else := {"decision": "deny", "reason": "over_limit"} if {
	args.amount > 1000
} else := {"decision": "escalate", "reason": "large_payment"} if {
	args.amount > 100
} else := {"decision": "transform", "transform": {"path": "$policy_target.amount", "value": 1}} if {
	args.amount < 1
} else := {"decision": "allow"}

redacted := regex.replace(input.policy_target.value, `\d{16}`, "[card]")

post := {"decision": "transform", "transform": {"path": "$policy_target", "value": redacted}} if {
	redacted != input.policy_target.value
} else := {"decision": "allow"}
