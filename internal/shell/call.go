package shell

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// call is one command while its program's entry says what it does.
type call struct {
	*reader
	arguments
	program     *program
	name        string
	args        []string
	environment map[string]string
	scope       scope
	at          setting
	// index is its place in the reader's commands.
	index int
	// result starts as that of a program which changes nothing in the shell, and prints anything.
	result outcome
}

func (r *reader) simple(command *syntax.CallExpr, s scope, at setting) outcome {
	first := len(r.Commands)
	words := r.fields(&s, at, command.Args...)
	assigned, environment := s, map[string]string{}
	for _, assign := range command.Assigns {
		assigned = r.assigned(assign, assigned, at)
		environment[assign.Name.Value] = assigned.Get(assign.Name.Value).String()
	}
	if len(words) == 0 {
		return leaving(assigned, "")
	}
	at.stdin.from = r.programsSince(first, at.stdin.from)
	result := r.start(words, environment, s, at)
	if len(r.functions[words[0]]) > 0 {
		return leaving(merged(result.either(), r.callFunctions(words[0], words[1:], assigned, at)), unknownOutput)
	}
	return result
}

func (r *reader) newCommand(at setting) Command {
	none := []string{}
	command := Command{
		Args: none, Flags: none, Operands: none, Redirects: append([]Redirect{}, at.redirects...),
		PipedFrom: append(none, at.stdin.from...), Through: append(none, at.through...),
	}
	for _, redirect := range at.redirects {
		r.spend(len(redirect.Target) + 32)
	}
	for _, program := range at.stdin.from {
		r.spend(len(program) + 8)
	}
	return command
}

// start adds the command that the words make, and then whatever that does.
func (r *reader) start(words []string, environment map[string]string, s scope, at setting) outcome {
	if !r.spend(stepWork + len(environment)) {
		return leaving(s, unknownOutput)
	}
	c := &call{
		reader: r, name: programName(words[0]), args: words[1:], environment: environment,
		scope: s, at: at, index: len(r.Commands), result: leaving(s, unknownOutput),
	}
	program, command := programOf(c.name), r.newCommand(at)
	c.program, c.arguments = program, program.arguments(c.args)
	command.Program, command.Args, command.Flags, command.Operands = c.name, allUnmarked(c.args), union(allUnmarked(c.flags), nil), allUnmarked(c.operands)
	for _, arg := range c.args {
		r.spend(len(arg) + 32)
		command.HasComputedArgs = command.HasComputedArgs || !isExact(arg)
	}
	r.Commands = append(r.Commands, command)
	if !isExact(words[0]) || HasWildcard(words[0]) {
		c.mark(ComputedProgram)
	}
	if strings.Contains(words[0], "/") {
		c.runFile(words[0], c.args, true)
	}
	if files := len(r.Files); program.act != nil {
		program.act(c)
		c.readOtherWays(*program, words[1:], s)
		c.markDownloads(files)
	} else {
		actUnknown(c)
	}
	return c.result
}

// readOtherWays gives a value to each flag that may take one, where that decides which command runs.
// It keeps a reading only if that finds a program which we know, or code.
func (c *call) readOtherWays(p program, args []string, s scope) {
	for p.hasMoreFlags && p.flagsEndAt > 0 && c.spend(stepWork+32*len(args)) {
		given := p.arguments(args)
		at := slices.IndexFunc(given.mayBeValueOf, func(flag string) bool { return flag != "" })
		if at < 0 || path.Ext(given.operands[at]) != "" && among(scriptEndings, path.Ext(given.operands[at])) || among(p.valued, given.mayBeValueOf[at]) {
			return
		}
		p.valued += " " + given.mayBeValueOf[at]
		other, commands, files, mark := *c, len(c.Commands), len(c.Files), c.Commands[c.index].Unknown
		other.program, other.args, other.arguments, other.scope = &p, args, p.arguments(args), s
		p.act(&other)
		isKnown := func(command Command) bool { return programOf(command.Program).act != nil }
		if !slices.ContainsFunc(c.Commands[commands:], isKnown) && c.Commands[c.index].Unknown != InlineCode {
			c.Commands, c.Files, c.Commands[c.index].Unknown = c.Commands[:commands], c.Files[:files], mark
		}
	}
}

const scriptEndings = ".js .mjs .cjs .ts .py .rb .pl .php"

// programName is in lower case, since a Mac runs RM as rm.
func programName(word string) string {
	if name := unmarked(word); name != "" {
		return strings.TrimSuffix(strings.ToLower(path.Base(name)), ".exe")
	}
	return ""
}

func (c *call) mark(why Unknown) {
	if command := &c.Commands[c.index]; command.Unknown == "" {
		command.Unknown = why
	}
}

func (c *call) inner() setting {
	at := c.at
	at.through, at.depth = append(slices.Clip(at.through), c.name), at.depth+1
	return at
}

// run reads a command that this one starts. Words such as NAME=text before it are its environment.
func (c *call) run(words []string) outcome {
	environment := map[string]string{}
	maps.Copy(environment, c.environment)
	for ; len(words) > 0; words = words[1:] {
		name, text, isAssignment := strings.Cut(words[0], "=")
		if !isAssignment || strings.Contains(name, "/") || !isExact(name) {
			break
		}
		c.checkAssigned(name, text, c.scope, c.at)
		environment[name] = text
	}
	if c.at.depth >= maxDepth {
		c.mark(TooComplex)
	} else if len(words) > 0 {
		result := c.start(words, environment, c.scope, c.inner())
		c.result.printed = result.printed
		return result
	}
	return c.result
}

// runCode reads shell code that this command hands to a new shell.
func (c *call) runCode(code string, args []string) {
	c.result.printed = c.readCode(code, c.scope.child(c.environment).withPositionals(args)).printed
}

func (c *call) readCode(code string, s scope) outcome {
	if !isExact(code) {
		c.mark(ComputedCode)
	}
	if strings.HasPrefix(code, unknownMark) {
		return leaving(s, unknownOutput)
	}
	at := c.inner()
	// Code that comes on the input has used it up.
	if code == at.stdin.text {
		at.stdin.text, at.redirects = terminal, nil
	}
	return c.script(strings.ReplaceAll(unmarked(code), "$(...)", "$computed"), s, at)
}

// runFile notes a file that is run. If it is a shell script that this command line made, it is read too.
func (c *call) runFile(file string, args []string, mayBeShell bool) {
	c.touch(c.scope, Runs, file)
	code := c.writtenTo(c.scope, file)
	firstLine, _, _ := strings.Cut(code, "\n")
	isShell := mayBeShell && (!strings.HasPrefix(firstLine, "#!") || strings.Contains(firstLine, "sh"))
	switch isStream := strings.HasPrefix(file, "/dev/") || strings.HasPrefix(file, "/proc/"); {
	case isShell && code != "":
		c.runCode(code, args)
	case isStream || strings.HasPrefix(file, unknownMark):
		c.mark(ComputedCode)
	}
}
