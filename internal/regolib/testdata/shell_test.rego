package shell_test

import data.agent_control_specification.lib.shell

call(name, args) := {"snapshot": {"tool_call": {"name": name, "args": args}}}

test_a_command_has_all_its_members if {
	shell.parse("a | env rm -rf ~/x > log")[2] == {
		"program": "rm", "args": ["-rf", "~/x"], "flags": ["-f", "-r"], "operands": ["~/x"], "has_computed_args": false,
		"redirects": [{"operator": ">", "target": "log"}], "piped_from": ["a"], "through": ["env"],
	} with input as {}
}

test_the_workspace_gives_home if {
	shell.parse("cat ~/x")[0].args == ["/h/x"] with input as {"snapshot": {"workspace": {"cwd": "/p", "home": "/h"}}}
}

test_any_tool_with_a_command_is_read if {
	shell.runs("rm -r") with input as call("terminal", {"command": "a && rm -fr b"})
	shell.runs(["ls", "rm -r"]) with input as call("terminal", {"command": ["sh", "-c", "rm -r 'a b'"]})
	not shell.runs("rm -r") with input as call("terminal", {"command": ["echo", "; rm -r a"]})
	shell.commands == [] with input as call("read", {"path": "a"})
	shell.commands == [] with input as {}
}

test_a_command_that_is_no_text_is_marked contains args if {
	some args in [{}, {"command": null}, {"command": false}, {"command": 1}, {"command": ["a", 1]}, "ls"]
	not shell.commands[0].unknown == "parse_error" with input as call("shell", args)
}

test_one_command_is_matched if {
	[command.program | some command in shell.parse("git push; git status"); shell.matches(command, "git push")] == ["git"] with input as {}
}
