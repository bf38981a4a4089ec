# Information flow control: data may only reach a sink cleared for its labels.
package agent_control_specification.lib.ifc

import rego.v1

default_lattice := {"dominates": {
	"public": ["public"],
	"internal": ["public", "internal"],
	"confidential": ["public", "internal", "confidential"],
	"secret": ["public", "internal", "confidential", "secret"],
}}

# A call with an absent argument is undefined, and a default allow then wins.
# These two read the input themselves, and always have a value.
flow_verdict := flow_verdict_with_lattice(default_lattice)

flow_verdict_with_lattice(lattice) := _deny("ifc_labels_missing", "The snapshot has no ifc.source_labels.") if {
	not _is_label_list(_source_labels)
} else := _deny("ifc_clearance_missing", "The sink has no clearance.") if {
	not is_string(_sink_clearance)
} else := {"decision": "allow", "result_labels": _highest(lattice, _source_labels)} if {
	every label in _source_labels {
		dominates_with_lattice(lattice, _sink_clearance, label)
	}
} else := _violation

default _source_labels := null

_source_labels := input.snapshot.ifc.source_labels

# A tool's clearance comes from the manifest alone; a snapshot cannot supply it.
default _sink_clearance := null

_sink_clearance := input.tool.clearance

_sink_clearance := input.snapshot.ifc.clearance if input.tool == null

# Labels that do not compare are all kept, so that none is lost downstream.
_highest(lattice, labels) := [maximum] if {
	maximum := max_sensitivity_with_lattice(lattice, labels)
} else := sort({label | some label in labels})

dominates(clearance, label) if dominates_with_lattice(default_lattice, clearance, label)

dominates_with_lattice(lattice, clearance, label) if {
	is_string(clearance)
	is_string(label)
	label in lattice.dominates[clearance]
}

max_sensitivity(labels) := max_sensitivity_with_lattice(default_lattice, labels)

max_sensitivity_with_lattice(lattice, labels) := maxima[0] if {
	# A set of many numbers is slow to build, and no number is a label.
	every label in labels {
		is_string(label)
	}
	distinct := {label | some label in labels}
	maxima := [candidate |
		some candidate in distinct
		lattice.dominates[candidate]
		every label in distinct {
			dominates_with_lattice(lattice, candidate, label)
		}
	]
}

flow_allowed(clearance, labels) if flow_allowed_with_lattice(default_lattice, clearance, labels)

flow_allowed_with_lattice(lattice, clearance, labels) if {
	_is_label_list(labels)
	dominates_with_lattice(lattice, clearance, max_sensitivity_with_lattice(lattice, labels))
}

violation(_, _) := _violation

allow(clearance, labels) := allow_with_lattice(default_lattice, clearance, labels)

allow_with_lattice(lattice, clearance, labels) := {"decision": "allow"} if {
	flow_allowed_with_lattice(lattice, clearance, labels)
}

deny(clearance, labels) := deny_with_lattice(default_lattice, clearance, labels)

deny_with_lattice(lattice, clearance, labels) := _violation if {
	not flow_allowed_with_lattice(lattice, clearance, labels)
}

verdict(clearance, labels) := verdict_with_lattice(default_lattice, clearance, labels)

verdict_with_lattice(lattice, clearance, labels) := {"decision": "allow"} if {
	flow_allowed_with_lattice(lattice, clearance, labels)
} else := _violation

propagated_labels(labels) := propagated_labels_with_lattice(default_lattice, labels)

propagated_labels_with_lattice(lattice, labels) := [maximum] if {
	maximum := max_sensitivity_with_lattice(lattice, labels)
} else := []

verdict_propagating(clearance, labels) := verdict_propagating_with_lattice(default_lattice, clearance, labels)

verdict_propagating_with_lattice(lattice, clearance, labels) := {
	"decision": "allow",
	"result_labels": propagated_labels_with_lattice(lattice, labels),
} if {
	flow_allowed_with_lattice(lattice, clearance, labels)
} else := _violation

_is_label_list(labels) if {
	is_array(labels)
	count(labels) > 0
}

_violation := _deny("ifc_clearance_violation", "The sink is not cleared for the data's labels.")

_deny(reason, message) := {"decision": "deny", "reason": reason, "message": message}
