# The commands that a command line would run.
package agent_control_specification.lib.shell

import rego.v1

# A shell call without a command is marked, and not taken for one that runs nothing.
commands := parse(input.snapshot.tool_call.args.command) if {
	input.snapshot.tool_call.args.command != null
} else := parse(null) if {
	input.snapshot.tool_call.name == "shell"
} else := []

parse(line) := acs.shell.parse(line, object.get(input, ["snapshot", "workspace"], null))

runs(patterns) := acs.shell.matches(commands, patterns)

matches(command, patterns) := acs.shell.matches([command], patterns)
