package path_test

import data.agent_control_specification.lib.path

workspace := {"cwd": "/p/src", "project": "/p", "home": "/h", "resolved": {"/p/src/link": ["/h/key"], "/p/src/*.txt": ["/p/src/a.txt"]}}

call(name, args) := {"snapshot": {"tool_call": {"name": name, "args": args}, "workspace": workspace}}

test_a_write_is_one_however_it_is_made contains made if {
	some made in [
		["write", {"path": "../a", "content": "x"}],
		["patch", {"content": "*** Update File: /p/a"}],
		["patch", {"content": "--- a/../a\t1\n+++ b/../a\t2\n"}],
		["shell", {"command": "echo x > ../a"}],
		["terminal", {"command": "cd .. && sed -i s/a/b/ a"}],
	]
	not path.writes == {"/p/a"} with input as call(made[0], made[1])
}

test_the_hosts_links_and_matches_are_used if {
	path.reads == {"/p/src/link", "/h/key", "/p/src/a.txt", "/p/src/*.md"} with input as call("shell", {"command": "cat link *.txt *.md"})
	path.outside(path.writes, ["."]) == {"/h/key"} with input as call("write", {"path": "link", "content": "x"})
	path.outside(path.writes, ["~"]) == set() with input as call("write", {"path": "link", "content": "x"})
	path.outside("/p/src/link", ["~"]) == {"/p/src/link"} with input as call("list", {})
}

test_other_tools_name_files if {
	path.names == {"/p/src/a", "/b", "/h/c"} with input as call("move", {"source": "a", "filePaths": ["/b", "~/c"], "note": "d"})
}

test_without_a_call_nothing_is_touched if {
	path.reads == set() with input as {}
	not path.matches(path.reads, ".env") with input as {}
}

test_matches contains c if {
	some c in [
		["/p/a/.ENV", ".env", true], ["/p/a.env", ".env", false], ["/p/.env.example", [".env.*", "!*.example"], false],
		["/h/.ssh/a", "~/.ssh", true], ["/h/.sshx", "~/.ssh", false], ["/x/.config/gh/a", ".config/gh", true],
		["/p/a/b", "./a", true], ["/p/src/a", "./a", false], ["/p/a/b.key", "**/*.key", true], ["/p/a/b/c.key", "./a/**/*.key", true],
		["/p/a", "./a/**", true], ["/h/**", "~/.ssh", true], ["/h/**/*.txt", "~/.ssh", false], ["/p/**/*.md", "./a/b.md", true],
		["/p/**", ".env", false], ["/p/*", "id_rsa", false], ["/p/id_*", "id_rsa", true], ["?$X/.ssh/a", ".ssh", true],
		["/a, {b}/c", "/a, {b}", true], ["/h/.config/**", ".config/gh", true], ["/p/**/build/**", "./a/b.md", false],
	]
	not path.matches(c[0], c[1]) == c[2] with input as call("list", {})
}

test_outside contains c if {
	some c in [
		["/p", ["."], false], ["/p/a/../../b", ["."], true], ["/pp/a", ["."], true], ["?/p/$X", ["."], true], ["/p/.*/a", ["."], true],
		["/p/a/b", [".", "!./a"], true], ["/p/a/b", ["./a/b", "!./a"], false], ["/a", ["/"], false], ["/a", [], true],
	]
	not (count(path.outside(c[0], c[1])) == 1) == c[2] with input as call("list", {})
}
