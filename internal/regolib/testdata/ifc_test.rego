package ifc_test

import data.agent_control_specification.lib.ifc

diamond := {"dominates": {"all": ["all", "hr", "legal"], "hr": ["hr"], "legal": ["legal"]}}

test_dominates if {
	ifc.dominates("secret", "public")
	ifc.dominates("internal", "internal")
	not ifc.dominates("internal", "secret")
	not ifc.dominates("unknown", "unknown")
	not ifc.dominates_with_lattice({"dominates": {"a": ["b"], "b": ["c"]}}, "a", "c")
}

test_max_sensitivity if {
	ifc.max_sensitivity(["public", "secret", "internal", "secret"]) == "secret"
	not ifc.max_sensitivity([])
	not ifc.max_sensitivity(["public", "unknown"])
	not ifc.max_sensitivity_with_lattice(diamond, ["hr", "legal"])
}

test_a_cleared_flow if {
	ifc.flow_allowed("confidential", ["public", "internal"])
	ifc.allow("secret", ["secret"]) == {"decision": "allow"}
	not ifc.deny("secret", ["secret"])
	ifc.verdict("secret", ["secret"]) == {"decision": "allow"}
	ifc.verdict_propagating("secret", ["public", "internal"]) == {"decision": "allow", "result_labels": ["internal"]}
}

test_a_refused_flow if {
	ifc.violation("public", ["secret"]).reason == "ifc_clearance_violation"
	every flow in [["public", ["secret"]], ["secret", []], ["secret", "public"], ["secret", [1]], [null, ["public"]]] {
		violation := ifc.violation(flow[0], flow[1])
		not ifc.allow(flow[0], flow[1])
		ifc.deny(flow[0], flow[1]) == violation
		ifc.verdict(flow[0], flow[1]) == violation
		ifc.verdict_propagating(flow[0], flow[1]) == violation
	}
}

test_propagated_labels if {
	ifc.propagated_labels(["internal", "public"]) == ["internal"]
	ifc.propagated_labels_with_lattice(diamond, ["hr", "legal"]) == []
}

flow(tool, labels) := result if {
	result := ifc.flow_verdict with input as {"tool": tool, "snapshot": {"ifc": labels}}
}

test_flow_verdict_allows if {
	flow({"clearance": "secret"}, {"source_labels": ["public", "internal"]}) == {"decision": "allow", "result_labels": ["internal"]}
	flow(null, {"source_labels": ["public"], "clearance": "public"}).decision == "allow"
}

test_flow_verdict_denies contains row if {
	some row in [
		[{"clearance": "public"}, {"source_labels": ["public", "secret"], "clearance": "secret"}, "ifc_clearance_violation"],
		[{"clearance": "secret"}, {"source_labels": ["unknown"]}, "ifc_clearance_violation"],
		[{"clearance": "secret"}, {}, "ifc_labels_missing"],
		[{"clearance": "secret"}, {"source_labels": []}, "ifc_labels_missing"],
		[{"clearance": "secret"}, {"source_labels": "public"}, "ifc_labels_missing"],
		[{}, {"source_labels": ["public"], "clearance": "secret"}, "ifc_clearance_missing"],
		[null, {"source_labels": ["public"]}, "ifc_clearance_missing"],
	]
	not object.subset(flow(row[0], row[1]), {"decision": "deny", "reason": row[2]})
}

test_flow_verdict_has_a_value_without_input if ifc.flow_verdict.decision == "deny"

test_labels_that_do_not_compare_flow_under_a_clearance_over_both if {
	ifc.flow_verdict_with_lattice(diamond) == {"decision": "allow", "result_labels": ["hr", "legal"]} with input as {
		"tool": {"clearance": "all"},
		"snapshot": {"ifc": {"source_labels": ["legal", "hr"]}},
	}
}
