# Host allow lists for tools that reach the network.
package agent_control_specification.lib.egress

import rego.v1

allowed(destination, allowlist) := acs.egress.allowed(destination, allowlist)

host(destination) := acs.egress.host(destination)

# Every value under a usual name counts, so a harmless one cannot cover for another.
destinations contains destination if {
	some name in ["url", "urls", "uri", "endpoint", "host", "hostname", "domain"]
	some destination in _listed(input.snapshot.tool_call.args[name])
}

destinations contains destination if {
	some destination in _listed(input.annotations.egress.destination)
}

# Null is how a model leaves out an optional argument.
_listed(value) := value if {
	is_array(value)
} else := [] if {
	value == null
} else := [value]

default tool_verdict := {
	"decision": "deny",
	"reason": "egress_allowlist_missing",
	"message": "The tool has no allowed_hosts.",
}

tool_verdict := verdict(input.tool.allowed_hosts)

verdict(allowlist) := verdict_for(destinations, allowlist)

verdict_for(candidates, allowlist) := {
	"decision": "deny",
	"reason": "egress_destination_missing",
	"message": "The call names no destination.",
} if {
	not _has_members(candidates)
} else := {"decision": "allow"} if {
	every candidate in candidates {
		allowed(candidate, allowlist)
	}
} else := {
	"decision": "deny",
	"reason": "egress_destination_not_allowed",
	"message": "A destination is not on the allow list.",
}

_has_members(candidates) if {
	type_name(candidates) in {"array", "set"}
	count(candidates) > 0
}
