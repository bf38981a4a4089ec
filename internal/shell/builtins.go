package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
)

func shellBuiltins() []program {
	return []program{
		{names: "cd pushd", act: changeFolder},
		{names: "popd", act: func(c *call) { c.moveTo(c.scope.goingBack(pushedFolders)) }},
		{names: "exit", act: func(c *call) { c.result.succeeded.hasExited, c.result.failed.hasExited = true, true }},
		{names: ": true false sleep", act: printing(func(*call) string { return "" })},
		{names: "pwd", act: printing(func(c *call) string { return c.scope.Get("PWD").Str + "\n" })},
		{names: "echo", flagsEndAt: 1, act: printing(echoed)},
		{names: "printf", valued: "-v", flagsEndAt: 1, act: printf},
		{names: "read", valued: "-a -d -n -N -p -t -u -i", act: read},
		{names: "mapfile readarray getopts unset", act: func(c *call) { c.leave(c.scope.without(append(c.operands, "MAPFILE", "OPTARG")...)) }},
		{names: "shift set", valued: "-o", act: func(c *call) { c.leave(c.scope.withPositionals(nil)) }},
		{names: "export declare local typeset readonly", act: declare},
		{names: "test [", act: func(c *call) { c.checkHidden(strings.Join(c.args, " "), c.at) }},
		{names: "eval", act: func(c *call) {
			c.mark(Eval)
			c.result = c.readCode(strings.Join(c.args, " "), c.scope)
		}},
		{names: "source .", flagsEndAt: 1, act: func(c *call) {
			c.touches(Reads, c.operand(0))
			c.runFile(c.operand(0), c.after(1), true)
		}},
		{names: "trap", act: func(c *call) { c.readCode(c.operand(0), c.scope) }},
		{names: "alias", act: func(c *call) {
			for _, definition := range c.operands {
				_, code, _ := strings.Cut(definition, "=")
				c.readCode(code+` "$@"`, c.scope.withPositionals(nil))
			}
		}},
	}
}

func printing(text func(*call) string) func(*call) {
	return func(c *call) { c.result.printed = text(c) }
}

func (c *call) leave(s scope) { c.result.succeeded, c.result.failed = s, s }

func changeFolder(c *call) {
	after := c.scope.goingBack(lastFolder)
	if len(c.operands) == 0 {
		after = c.scope.entering(c.scope.Get("HOME").Str)
	} else if c.operands[0] != "-" {
		after = c.scope.entering(c.operands[0])
	}
	if _, searches := c.scope.variables["CDPATH"]; searches || c.environment["CDPATH"] != "" {
		after = after.in([]string{unknownFolder})
	}
	if after = after.with(lastFolder, list(c.scope.folders)); c.name == "pushd" {
		after = after.with(pushedFolders, list(union(c.scope.Get(pushedFolders).List, c.scope.folders)))
	}
	c.moveTo(after)
}

// moveTo leaves the shell where it was after a failure, unless each folder is sure to be there.
func (c *call) moveTo(after scope) {
	c.result.succeeded, c.result.printed = after, ""
	if !c.hasRemoved && !slices.ContainsFunc(after.folders, func(folder string) bool {
		return !isExact(folder) || !c.made[folder] && !c.exists(folder+"/.")
	}) {
		c.result.failed = after
	}
}

func (s scope) goingBack(variable string) scope {
	if folders := s.Get(variable).List; len(folders) > 0 {
		return s.in(folders)
	}
	return s.in([]string{unknownFolder})
}

func echoed(c *call) string {
	words := c.args
	for len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' && strings.Trim(words[0][1:], "neE") == "" {
		words = words[1:]
	}
	text := strings.Join(words, " ")
	// Shells differ on whether echo reads escapes.
	if strings.Contains(text, `\`) {
		text, _, _ = expand.Format(nil, "%b", []string{text})
		text += roughMark
	}
	if c.has("-n") {
		return text
	}
	return text + "\n"
}

func printf(c *call) {
	if names := c.valuesOf("-v"); names != nil {
		c.checkHidden(names[0], c.at)
		c.leave(c.scope.without(names...))
		return
	}
	var printed strings.Builder
	for args := append([]string{}, c.after(1)...); ; {
		text, used, err := expand.Format(nil, c.operand(0), args)
		// %c and %d drop a mark.
		if err != nil || !c.spend(len(text)) || isExact(text) && slices.ContainsFunc(args[:used], func(arg string) bool { return !isExact(arg) }) {
			return
		}
		printed.WriteString(text)
		if args = args[used:]; used == 0 || len(args) == 0 {
			break
		}
	}
	c.result.printed = printed.String()
}

// read knows a variable if its input is one line, which may stand for many, as that of find does.
func read(c *call) {
	s := c.scope.without(slices.Concat(c.operands, c.valuesOf("-a"), []string{"REPLY"})...)
	if line := strings.TrimSuffix(c.at.stdin.text, "\n"); len(c.operands) == 1 && !c.has("-u") && !strings.Contains(line, "\n") {
		s = s.with(c.operands[0], scalar(line+roughMark))
	}
	c.leave(s)
}

// declare forgets what is assigned behind a wrapper, as in `builtin export A=1`.
func declare(c *call) {
	for _, operand := range c.operands {
		if name, _, assigns := strings.Cut(operand, "="); assigns {
			c.leave(c.result.succeeded.without(name))
		}
	}
}
