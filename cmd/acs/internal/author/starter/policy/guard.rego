# The policy sees input.intervention_point, input.policy_target.value, input.tool,
# input.annotations and the whole input.snapshot.
package guard

import data.agent_control_specification.lib.combine
import data.agent_control_specification.lib.redact

# The strongest finding wins: deny, escalate, transform, warn. With none, allow.
verdict := combine.verdict(findings)

# Deny unless the recipient is known to be fine, so that a missing or odd one is denied too.
findings contains {
	"decision": "deny",
	"reason": "recipient_not_allowed",
	"message": "Email may go to one address in an allowed domain.",
} if {
	input.intervention_point == "pre_tool_call"
	input.tool.name == "send_email"
	not recipient_allowed
}

recipient_allowed if {
	[mailbox, domain] := split(input.policy_target.value.to, "@")
	regex.match(`^[\w.+-]+$`, mailbox)
	lower(domain) in input.tool.allowed_domains
}

# The host asks a person before it goes on.
findings contains {"decision": "escalate", "reason": "approval_needed"} if {
	input.intervention_point == "pre_tool_call"
	input.tool.needs_approval
}

# The agent gets a tool's result without the keys, passwords and email addresses in it.
findings contains redact.verdict({"patterns": array.concat(redact.secrets, [redact.email])}) if {
	input.intervention_point == "post_tool_call"
}
