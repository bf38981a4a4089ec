package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

func gitPrograms() []program {
	valued := map[string]string{
		"commit": "-m -F -C -c --message --file --author --date", "tag": "-m -F --message", "merge": "-m -s -X --message", "stash": "-m --message", "notes": "-m",
		"checkout": "-b -B --orphan", "switch": "-c -C --create --orphan", "worktree": "-b -B", "restore": "-s --source", "clean": "-e --exclude",
		"log": "-S -G -n -L --grep --author --since --until --format --output", "grep": "-e -f -A -B -C", "diff": "--output", "push": "-o --push-option --repo",
		"rebase": "-x -s -X --exec --onto", "clone": "-b -c -o --branch --depth --config --origin --filter", "config": "-f --file",
	}
	subcommand := func(name string) *program {
		entry := &program{valued: valued[name], act: git}
		if name == "submodule" || name == "bisect" {
			entry.flagsEndAt = 3
		}
		return entry
	}
	return []program{
		{names: "git", valued: "-C -c --git-dir --work-tree --namespace --config-env", subcommand: subcommand, act: git},
		{names: "gh", hasMoreFlags: true, act: gh},
	}
}

// gitLooks has the subcommands that leave the working tree and its history as they are.
const gitLooks = "status log show diff blame grep cat-file ls-files ls-tree ls-remote rev-parse rev-list describe shortlog branch tag remote " +
	"config fetch help version check-ignore merge-base reflog clone init"

func git(c *call) {
	name, files := c.operand(0), c.after(1)
	own := (&program{valued: programOf("git").valued, flagsEndAt: 1}).arguments(c.args)
	if !isExact(name) {
		c.mark(ComputedProgram)
	}
	for _, folder := range own.valuesOf("-C --work-tree") {
		c.scope = c.scope.entering(folder)
	}
	for _, setting := range own.valuesOf("-c") {
		key, text, _ := strings.Cut(setting, "=")
		c.gitSetting(key, text, own.after(1))
	}
	if name != "" && !among(gitLooks, name) {
		c.touches(Writes, ".")
	}
	switch name {
	case "config":
		if at := slices.IndexFunc(files, func(word string) bool { return strings.Contains(word, ".") }); at >= 0 && at+1 < len(files) {
			c.gitSetting(files[at], files[at+1], nil)
			c.touches(Writes, c.gitSettingsFile())
		}
	case "show", "diff", "log", "blame", "cat-file":
		for _, file := range files {
			c.touches(Reads, file[strings.Index(file, ":")+1:])
		}
		c.touches(Writes, c.valuesOf("--output")...)
	case "grep":
		c.touches(Reads, c.after(2-min(len(c.valuesOf("-e -f")), 1))...)
	case "ls-files", "rev-parse", "describe", "branch":
		if c.result.printed = "$(git)" + roughMark + "\n"; name == "ls-files" {
			c.result.printed = strings.Join(below(nil, strings.Join(files[:min(len(files), 1)], "")), "\n") + "\n"
		} else if slices.Equal(c.args, []string{"rev-parse", "--show-toplevel"}) {
			c.result.printed = c.repository()
		} else if c.has("--show-toplevel --git-dir --show-cdup") || name == "rev-parse" && c.has("--sq-quote") {
			c.result.printed = unknownOutput
		}
	case "rm":
		if !c.has("--cached -n --dry-run") {
			c.touches(Deletes, treesIf(c.has("-r"), files)...)
		}
	case "mv":
		c.touches(Writes, files...)
	case "restore":
		if !c.has("-S --staged") || c.has("-W --worktree") {
			c.touches(Writes, files...)
		}
	case "checkout":
		if c.has("--") {
			c.touches(Writes, c.args[slices.Index(c.args, "--")+1:]...)
		} else if !c.has("-b -B --orphan") {
			c.touches(Reverts, files...)
		}
	case "clone":
		c.clone(c.operand(1), c.operand(2))
	case "init":
		c.touches(Writes, cmp.Or(c.operand(1), "."))
	case "worktree":
		c.touches(Writes, c.operand(2))
	case "apply", "am":
		c.applyPatch(c.at.stdin.text)
	case "rebase":
		c.runCode(strings.Join(c.valuesOf("-x --exec"), "\n"), nil)
	case "submodule", "bisect":
		if among("foreach run", c.operand(1)) {
			c.runWords(c.after(2))
		}
	}
}

func (c *call) clone(address, folder string) {
	folder = cmp.Or(folder, strings.TrimSuffix(savedAs(address), ".git"))
	c.touches(Downloads, folder)
	c.arrive(nil, folder, true)
}

func gh(c *call) {
	if actUnknown(c); c.operand(1) == "clone" {
		c.clone(c.operand(2), c.operand(3))
	}
}

// repository returns the top folder of the one that the shell is in.
func (c *call) repository() string {
	for folder := c.scope.Get("PWD").Str; isExact(folder) && len(folder) > 1 && c.spend(stepWork+len(folder)); folder = path.Dir(folder) {
		if c.exists(folder + "/.git") {
			return folder + "\n"
		}
	}
	return unknownOutput
}

func (c *call) gitSettingsFile() string {
	switch {
	case c.has("--global"):
		return c.scope.Get("HOME").Str + "/.gitconfig"
	case c.has("--system"):
		return "/etc/gitconfig"
	}
	return cmp.Or(c.valuesOf("-f --file")...)
}

// gitSetting reads a setting whose value git runs.
func (c *call) gitSetting(key, text string, args []string) {
	key = strings.ToLower(key)
	code, isShell := strings.CutPrefix(text, "!")
	if isAlias := strings.HasPrefix(key, "alias."); isAlias && !isShell {
		code = "git " + code
	} else if !isAlias && !isShell && !among("pager editor sshcommand fsmonitor external askpass", key[strings.LastIndex(key, ".")+1:]) {
		return
	}
	c.runCode(code+` "$@"`, append([]string{}, args...))
}
