# Many findings to one verdict.
package agent_control_specification.lib.combine

import rego.v1

verdict(findings) := acs.combine.verdict(findings, "$policy_target", _target)

default _target := null

_target := input.policy_target.value
