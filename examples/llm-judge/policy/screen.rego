package screen

# Only the expected label allows: a model can answer with any string.
default verdict := {"decision": "deny", "reason": "not_judged_benign"}

verdict := {"decision": "allow"} if input.annotations.judge.label == "benign"
