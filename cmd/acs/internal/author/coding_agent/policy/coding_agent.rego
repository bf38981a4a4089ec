# One policy for Claude Code, Codex, Gemini CLI and Copilot CLI. The lists of commands
# and files are in data.yaml. A change takes effect with the agent's next call.
package coding_agent

import data.agent_control_specification.lib.combine
import data.agent_control_specification.lib.path
import data.agent_control_specification.lib.redact
import data.agent_control_specification.lib.shell

# The strongest finding wins: deny, escalate, transform, warn. With none, allow.
verdict := combine.verdict(findings)

findings contains {"decision": risk.decision, "reason": name, "message": risk.message} if {
	input.intervention_point == "pre_tool_call"
	some name in risks
	risk := data.risks[name]
}

# A slip in data.yaml must not drop a rule without a word.
findings contains {"decision": "deny", "reason": "policy_data_invalid", "message": "A risk in data.yaml is missing, or has a wrong key."} if not is_sound

is_sound if {
	data.writable
	risks - object.keys(data.risks) == set()
	every risk in data.risks {
		object.keys(risk) - {"commands", "reads", "writes"} == {"decision", "message"}
	}
}

risks contains name if shell.runs(data.risks[name].commands)

risks contains name if path.matches(path.writes, data.risks[name].writes)

risks contains name if path.matches(path.reads | path.names, data.risks[name].reads)

risks contains "bulk_deletion" if path.deletes_many

risks contains "empties_file" if count(path.empties) > 0

risks contains "loses_git_work" if count(path.reverts) > 0

risks contains "writes_outside_project" if count(path.outside(path.writes, data.writable)) > 0

# The hook lists this policy, its own sessions and log, and the agents' settings.
protected := input.snapshot.workspace.protected

risks contains "changes_guard" if path.matches(path.writes, protected)

risks contains "may_change_guard" if path.matches(path.names, protected)

risks contains "uninspectable_code" if shell.commands[_].unknown

risks contains "uninspectable_code" if lower(input.snapshot.tool_call.name) == "powershell"

risks contains "runs_download" if {
	some command in shell.commands
	command.unknown
	command.piped_from[_] in {"curl", "wget"}
}

risks contains "runs_download" if path.matches(path.runs, path.downloads | earlier_downloads)

# The session remembers each download, as a label.
findings contains {"decision": "allow", "result_labels": [concat("", ["downloaded:", file])]} if {
	some file in path.downloads
	file != input.snapshot.workspace.project
}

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
