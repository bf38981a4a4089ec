# One policy for Claude Code, Codex, Gemini CLI and Copilot CLI. The lists of commands
# and files are in risks/data.yaml. A change takes effect with the agent's next call.
package coding_agent

import data.agent_control_specification.lib.combine
import data.agent_control_specification.lib.path
import data.agent_control_specification.lib.redact
import data.agent_control_specification.lib.shell

# The strongest finding wins: deny, escalate, transform, warn. With none, allow.
strongest := combine.verdict(findings)

# One approval covers the whole call, so the question has every reason for asking.
verdict := object.union(strongest, {"message": concat(" ", questions)}) if {
	strongest.decision == "escalate"
	questions := {finding.message | some finding in findings; finding.decision == "escalate"}
} else := strongest

findings contains {"decision": risk.decision, "reason": name, "message": risk.message} if {
	input.intervention_point == "pre_tool_call"
	some name in risks
	is_sound(name)
	risk := data.risks[name]
}

# A slip in data.yaml must not drop a rule without a word.
findings contains {"decision": "deny", "reason": "policy_data_invalid", "message": message} if {
	some name in (risks | {listed | data.risks[listed]}) | {"changes_guard"}
	not is_sound(name)
	message := sprintf("In risks/data.yaml, %s needs a message, a decision of deny, escalate or warn, and otherwise only lists.", [name])
}

is_sound(name) if {
	risk := data.risks[name]
	risk.decision in {"deny", "escalate", "warn"}
	count({key | some key, list in risk; key in {"commands", "reads", "writes", "writable"}; is_array(list)}) == count(risk) - 2
	risk.message
}

risks contains name if shell.runs(data.risks[name].commands)

risks contains name if path.matches(path.writes, data.risks[name].writes)

risks contains name if path.matches(path.reads | path.names, data.risks[name].reads)

risks contains "bulk_deletion" if path.deletes_many

risks contains "empties_file" if count(path.empties) > 0

risks contains "loses_git_work" if count(path.reverts) > 0

risks contains "writes_outside_project" if count(path.outside(path.writes, object.get(data.risks, ["writes_outside_project", "writable"], []))) > 0

# The hook lists this policy, its own sessions and log, and the agents' settings.
protected := input.snapshot.workspace.protected

risks contains "changes_guard" if path.matches({file | some file in path.writes; not contains(file, "**")} | path.deletes, protected)

# A recursive edit, a program that is not known, or a command on the folder that holds one.
risks contains "may_change_guard" if path.matches(path.writes | path.names, protected)

risks contains "may_change_guard" if strings.any_suffix_match(path.writes | path.names, ["/.claude", "/.codex", "/.gemini", "/.copilot"])

risks contains "uninspectable_code" if shell.commands[_].unknown

risks contains "uninspectable_code" if lower(input.snapshot.tool_call.name) == "powershell"

risks contains "runs_download" if {
	some command in shell.commands
	command.unknown
	command.piped_from[_] in {"curl", "wget"}
}

risks contains "runs_download" if path.matches(path.runs, downloads | earlier_downloads)

# The session remembers each download, as a label.
findings contains {"decision": "allow", "result_labels": [concat("", ["downloaded:", file])]} if {
	some file in downloads
	split(file, "/**")[0] != input.snapshot.workspace.project
}

# What is unpacked, copied or moved from a download is one too.
downloads := path.writes if path.matches(path.reads, earlier_downloads) else := path.downloads

labels := object.get(input, ["snapshot", "ifc", "source_labels"], [])

earlier_downloads contains trim_prefix(label, "downloaded:") if {
	some label in labels
	startswith(label, "downloaded:")
}

# A tool that returns the end of a file leaves out the line by which a private key is known.
end_of_key := `[A-Za-z0-9+/=][A-Za-z0-9+/=\r\n]{40,}-----END [A-Z ]*PRIVATE KEY-----`

findings contains object.union(redaction, {"result_labels": ["redacted"]}) if {
	input.intervention_point == "post_tool_call"
	redaction := redact.verdict({"patterns": array.concat(redact.secrets, [end_of_key])})
	redaction.decision == "transform"
}

risks contains "writes_placeholder" if {
	"redacted" in labels
	contains(input.policy_target.value.content, "[REDACTED]")
}
