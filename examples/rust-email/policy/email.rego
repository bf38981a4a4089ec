package email

mail := input.policy_target.value

before := {"decision": "deny", "reason": "outside_recipient"} if {
	not stays_inside
} else := {"decision": "escalate", "reason": "mass_mail"} if {
	startswith(mail.to, "all@")
} else := {"decision": "transform", "transform": {"path": "$policy_target.body", "value": redacted}} if {
	redacted := regex.replace(mail.body, `TRACK-\d+`, "[redacted]")
	redacted != mail.body
} else := {"decision": "allow"}

stays_inside if endswith(mail.to, "@example.com")

after := {"decision": "allow"}
