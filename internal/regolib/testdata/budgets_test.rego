package budgets_test

import data.agent_control_specification.lib.budgets

reason(limits, counters) := result if {
	result := object.get(budgets.verdict(limits), "reason", "allowed") with input.snapshot.envelope.budgets as counters
}

test_verdict contains row if {
	some row in [
		[{"tool_call_count": 3}, {"tool_call_count": 2, "cost_usd": "unused"}, "allowed"],
		[{"tool_call_count": 3}, {"tool_call_count": 3}, "budget_tool_calls_exceeded"],
		[{"token_count": 3, "cost_usd": 1}, {"token_count": 4, "cost_usd": 2}, "budget_tokens_exceeded"],
		[{"elapsed_seconds": 0}, {"elapsed_seconds": 0}, "budget_timeout_exceeded"],
		[{"cost_usd": 0.5}, {"cost_usd": 0.51}, "budget_cost_exceeded"],
		[{"emails": 1}, {"emails": 1}, "budget_exceeded"],
		[{"token_count": 3}, {"tool_call_count": 0}, "budget_counter_missing"],
		[{"token_count": 3}, {"token_count": null}, "budget_counter_missing"],
		[{"token_count": 3}, "not an object", "budget_counter_missing"],
		[{"token_count": 3, "cost_usd": 1}, {"token_count": "1", "cost_usd": false}, "budget_counter_invalid"],
		[{"token_count": 3}, {"token_count": false}, "budget_counter_invalid"],
		[{"token_count": 3}, {"token_count": -1}, "budget_counter_invalid"],
		[{"token_count": "3"}, {"token_count": 4}, "budget_limit_invalid"],
		[{}, {}, "budget_limit_invalid"],
		[null, {}, "budget_limit_invalid"],
	]
	not reason(row[0], row[1]) == row[2]
}

test_no_envelope_denies if budgets.verdict({"cost_usd": 1}).reason == "budget_counter_missing"
