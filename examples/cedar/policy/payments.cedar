permit (principal in Team::"support", action, resource == Tool::"refund");

@id("over_limit")
forbid (principal, action, resource)
when { context.tool_call.args.amount.greaterThan(resource.limit) };

@advice("{\"verdict\": \"escalate\", \"reason\": \"large_refund\"}")
permit (principal in Team::"support", action, resource == Tool::"refund")
when { context.tool_call.args.amount.greaterThan(decimal("100.0")) };
