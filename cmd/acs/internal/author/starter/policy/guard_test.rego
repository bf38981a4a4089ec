# Rules named test_* check single rules. Run them with `acs test`.
package guard_test

import data.guard

email_to(recipient) := {
	"policy_target": {"value": {"to": recipient}},
	"tool": {"allowed_domains": ["example.com"]},
}

test_the_domain_may_be_in_capitals if {
	guard.recipient_allowed with input as email_to("pat@EXAMPLE.com")
}

test_a_second_recipient_is_not_allowed if {
	not guard.recipient_allowed with input as email_to("sam@example.net, pat@example.com")
}
