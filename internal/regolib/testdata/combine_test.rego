package combine_test

import data.agent_control_specification.lib.combine

allow := {"decision": "allow"}

warn := {"decision": "warn", "reason": "w"}

escalate := {"decision": "escalate", "reason": "e"}

deny := {"decision": "deny", "reason": "d", "message": "m"}

# The 0.4 forms of an escalation and a warning.
approval := {"decision": "deny", "approval": {}}

warnings := {"decision": "allow", "warnings": [{"reason": "w"}]}

change(path, value) := {"decision": "transform", "transform": {"path": concat("", ["$policy_target", path]), "value": value}}

verdict(findings) := result if {
	result := combine.verdict(findings) with input.policy_target.value as {"a": {"b": 1, "c": 2}, "ab": [3, 4]}
}

test_the_strongest_wins contains pair if {
	some pair in [
		[set(), allow],
		[[allow, warn], warn],
		[{warn, change(".a", 0), allow}, change(".a", 0)],
		[[warn, escalate], escalate],
		[{escalate, change(".a", 0), deny, warn}, deny],
		[[deny, {"decision": "deny", "reason": "a"}], deny],
		[[approval, deny], deny],
		[[escalate, approval], approval],
		[[allow, warnings], warnings],
		[[change(".a", 0), change(".a", 0)], change(".a", 0)],
	]
	not verdict(pair[0]) == pair[1]
}

test_separate_transforms_merge if {
	verdict({change(".a.b", null), change(`["a"].c`, {}), change(".ab[1]", "x")}) == change("", {"a": {"b": null, "c": {}}, "ab": [3, "x"]})
	verdict([change(".a", {"z": 1}), change(`["a"]`, {"z": 1})]) == change("", {"a": {"z": 1}, "ab": [3, 4]})
}

test_denies contains pair if {
	some pair in [
		[[change(".a", 0), change(`["a"]`, 1)], "transform_conflict"],
		[[change(".a", 0), change(".a.b", 0)], "transform_conflict"],
		[[change(".ab[0]", 0), change("", 0)], "transform_conflict"],
		[[change(".a", 0), escalate], "transform_with_escalation"],
		[[change(".a", 0), approval], "transform_with_escalation"],
		[[allow, {"decision": "Deny"}], "finding_invalid"],
		[[allow, "deny"], "finding_invalid"],
		[[allow, {"reason": "x"}], "finding_invalid"],
		[[{"decision": "transform"}], "finding_invalid"],
		[[warn, object.union(change(".a", 0), allow)], "finding_invalid"],
		[[warn, {"decision": "allow", "result_labels": "secret"}], "finding_invalid"],
		[allow, "finding_invalid"],
		[null, "finding_invalid"],
	]
	not object.subset(verdict(pair[0]), {"decision": "deny", "reason": pair[1]})
}

test_labels_survive if {
	labelled := [{"decision": "allow", "result_labels": ["secret"]}, {"decision": "allow", "result_labels": ["pii", "secret"]}]
	every winner in [allow, warn, change(".a", 0), escalate, approval] {
		verdict(array.concat(labelled, [winner])) == object.union(winner, {"result_labels": ["pii", "secret"]})
	}
	verdict(array.concat(labelled, [deny])) == deny
}

test_it_needs_no_input if combine.verdict([allow, deny]) == deny

test_a_copy_of_the_released_library_has_its_built_in if {
	acs.combine.transforms({"a": 1}, [change(".a", 2).transform]) == {"value": {"a": 2}}
	acs.combine.transforms({"a": 1}, [change(".a", 2).transform, change("", 2).transform]) == {}
}
