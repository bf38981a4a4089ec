# Many findings to one verdict.
package agent_control_specification.lib.combine

import rego.v1

verdict(findings) := _deny("finding_invalid", "Findings must be a set or an array of verdicts.") if {
	not _valid(findings)
} else := _resolve([pair[2] | some pair in sort([[_rank(finding), key, finding] | some key, finding in findings])])

# The findings come strongest first.
_resolve(ranked) := {"decision": "allow"} if {
	count(ranked) == 0
} else := ranked[0] if {
	_rank(ranked[0]) == _ranks.deny
} else := _labelled(_with_transforms(ranked[0], transforms), ranked) if {
	transforms := {finding.transform | some finding in ranked; finding.decision == "transform"}
}

_with_transforms(strongest, transforms) := strongest if {
	count(transforms) == 0
} else := _deny("transform_with_escalation", "Approval would release the value without its transform.") if {
	strongest.decision != "transform"
} else := strongest if {
	count(transforms) == 1
} else := object.union(object.remove(strongest, ["transform"]), {"transform": {"path": "$policy_target", "value": merged.value}}) if {
	merged := acs.combine.transforms(input.policy_target.value, transforms)
} else := _deny("transform_conflict", "Two transforms change the same place.")

# Labels are kept whichever finding wins, or a warning would declassify a result.
_labelled(chosen, findings) := object.union(chosen, {"result_labels": sort(labels)}) if {
	_rank(chosen) != _ranks.deny
	labels := {label | some finding in findings; some label in finding.result_labels}
	count(labels) > 0
} else := chosen

_ranks := {"deny": 0, "escalate": 2, "transform": 3, "warn": 4, "allow": 6}

# Under a 0.4 manifest these two forms are an escalation and a warning.
_rank(finding) := 1 if {
	finding.decision == "deny"
	is_object(finding.approval)
} else := 5 if {
	finding.decision == "allow"
	finding.warnings[0]
} else := _ranks[finding.decision]

_valid(findings) if {
	type_name(findings) in {"array", "set"}
	every finding in findings {
		_ranks[finding.decision]
		type_name(object.get(finding, "result_labels", null)) in {"array", "null"}
		type_name(object.get(finding, "transform", null)) == object.get({"transform": "object"}, finding.decision, "null")
	}
}

_deny(reason, message) := {"decision": "deny", "reason": reason, "message": message}
