package guard

# A call's arguments say which verdicts it gets.
args := input.snapshot.tool_call.args

pre := object.get(args, "pre", {"decision": "allow"})

post := object.get(args, "post", {"decision": "allow"})
