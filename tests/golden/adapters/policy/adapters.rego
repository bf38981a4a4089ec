package adapters

import data.agent_control_specification.lib.budgets
import data.agent_control_specification.lib.combine
import data.agent_control_specification.lib.history
import data.agent_control_specification.lib.redact

verdict := combine.verdict(findings)

point := input.intervention_point

target := input.policy_target.value

text := json.marshal(target)

before(tool) if {
	point == "pre_tool_call"
	input.tool.name == tool
}

deny(reason) := {"decision": "deny", "reason": reason}

findings contains {"decision": "allow"}

# The host's snapshot lists the points at which text is screened.
findings contains redact.verdict({"patterns": [redact.email]}) if point in input.snapshot.screened

findings contains deny("forbidden") if {
	point in input.snapshot.screened
	contains(text, "forbidden")
}

findings contains deny("no_source") if {
	point == "output"
	input.snapshot.must_cite
	not contains(text, "[1]")
}

findings contains deny("forced") if {
	before("delete_files")
	target.force == true
}

findings contains deny("negative") if {
	before("refund")
	target.amount < 0
}

findings contains deny("free_plan") if {
	before("refund")
	input.snapshot.plan == "free"
}

findings contains {"decision": "escalate", "reason": "large"} if {
	before("refund")
	target.amount > 100
	not input.snapshot.lenient
}

findings contains history.limit_sum("refund", "amount", 500, "session") if {
	input.snapshot.envelope.session
	target.amount >= 0
}

findings contains history.limit_calls("ping", 5, "session") if input.snapshot.envelope.session

findings contains budgets.verdict({"token_count": input.snapshot.max_tokens}) if point == "pre_model_call"

findings contains {"decision": "allow", "result_labels": ["untrusted"]} if {
	point == "post_tool_call"
	input.tool.name == "fetch_page"
}

findings contains deny("untrusted") if {
	before("send_email")
	"untrusted" in input.snapshot.ifc.source_labels
}
