# Limits on the counters that the host keeps at envelope.budgets.
package agent_control_specification.lib.budgets

import rego.v1

verdict(limits) := _deny("budget_limit_invalid", "Budget limits must map at least one counter to a number.") if {
	not _valid(limits)
} else := _deny("budget_counter_missing", sprintf("The snapshot has no envelope.budgets.%s.", [name])) if {
	name := sort([key | some key, _ in limits; _counter(key) == null])[0]
} else := _deny("budget_counter_invalid", sprintf("envelope.budgets.%s must be a number, zero or more.", [name])) if {
	name := sort([key | some key, _ in limits; not _is_amount(_counter(key))])[0]
} else := _deny(object.get(_reasons, name, "budget_exceeded"), sprintf("The budget for %s is used up.", [name])) if {
	spent := {key | some key, limit in limits; _counter(key) >= limit}
	name := array.concat([key | some key in _usual_order; key in spent], sort(spent))[0]
} else := {"decision": "allow"}

_usual_order := ["tool_call_count", "token_count", "elapsed_seconds", "cost_usd"]

_reasons := {
	"tool_call_count": "budget_tool_calls_exceeded",
	"token_count": "budget_tokens_exceeded",
	"elapsed_seconds": "budget_timeout_exceeded",
	"cost_usd": "budget_cost_exceeded",
}

_counter(name) := value if {
	value := input.snapshot.envelope.budgets[name]
} else := null

_valid(limits) if {
	is_object(limits)
	count(limits) > 0
	every limit in limits {
		_is_amount(limit)
	}
}

_is_amount(value) if {
	is_number(value)
	value >= 0
}

_deny(reason, message) := {"decision": "deny", "reason": reason, "message": message}
