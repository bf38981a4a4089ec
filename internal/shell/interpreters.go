package shell

import (
	"strings"
)

func interpreters() []program {
	return []program{
		{names: "sh bash zsh dash ash ksh mksh", valued: "-o -O --rcfile --init-file", flagsEndAt: 1, act: shell},
		{names: "python pypy py ipython", valued: "-c -m -W -X", flagsEndAt: 1, act: python},
		{names: "node nodejs tsx ts-node", valued: "-e -r --eval --require --import --env-file --loader", hasMoreFlags: true, flagsEndAt: 1, act: interpreter("-e -p --eval --print")},
		{names: "perl", valued: "-e -E -I", joined: "-i -M -m -F -x", flagsEndAt: 1, act: interpreter("-e -E")},
		{names: "ruby", valued: "-e -I -r -C", joined: "-i -F", flagsEndAt: 1, act: interpreter("-e")},
		{names: "php", valued: "-r -d -c -S -t", flagsEndAt: 1, act: func(c *call) {
			// What follows -- is for the code on its input.
			if c.has("--") {
				c.operands = nil
			}
			interpreter("-r -R -B -E")(c)
		}},
		{names: "java", valued: "-jar -cp -classpath", hasWordFlags: true, flagsEndAt: 1, act: func(c *call) {
			c.touches(Runs, c.valuesOf("-jar")...)
			actUnknown(c)
		}},
		{names: "lua luajit rscript r julia osascript groovy swift elixir tclsh", valued: "-e", flagsEndAt: 1, act: interpreter("-e -E --eval")},
		{names: "fish csh tcsh nu xonsh expect", valued: "-c", flagsEndAt: 1, act: interpreter("-c --command")},
		{names: "pwsh powershell cmd", hasWordFlags: true, flagsEndAt: 1, act: func(c *call) {
			if script := c.operand(0); strings.HasSuffix(script, ".ps1") && !c.has("-c -Command -command") {
				c.runFile(script, nil, false)
			} else if !c.has("-v -Version --version") {
				c.mark(InlineCode)
			}
		}},
		{names: "deno bun", valued: "-e --eval", hasMoreFlags: true, flagsEndAt: 2, act: func(c *call) {
			switch {
			case c.operand(0) == "x":
				c.run(append([]string{"npx"}, c.after(1)...))
				return
			case c.has("-e -p --eval --print") || among("eval exec", c.operand(0)):
				c.mark(InlineCode)
			case c.operand(0) == "run":
				c.operands = c.after(1)
			}
			interpreter("")(c)
		}},
		{names: "awk gawk mawk nawk", valued: "-F -v -f -i -e --file --include --assign --source", act: awk},
	}
}

func shell(c *call) {
	// An option such as +x is no script.
	for strings.HasPrefix(c.operand(0), "+") && c.spend(8*(len(c.operands)+len(c.flags))) {
		rest := c.after(1)
		if c.operand(0) == "+o" {
			rest = c.after(2)
		}
		flags := c.flags
		c.arguments = programOf(c.name).arguments(rest)
		c.flags = append(c.flags, flags...)
	}
	for _, startup := range append(c.valuesOf("--rcfile --init-file"), c.environment["BASH_ENV"]) {
		if startup != "" {
			c.runFile(startup, nil, true)
		}
	}
	switch {
	case c.has("-c"):
		c.runCode(c.operand(0), append([]string{}, c.after(2)...))
	case c.has("-n"):
		c.touches(Reads, c.operands...)
	case c.has("-s") || len(c.operands) == 0 || among("- /dev/stdin", c.operand(0)):
		c.runInput(nil)
	default:
		c.runFile(c.operand(0), append([]string{}, c.after(1)...), true)
		c.actAsScript(c.after(1))
	}
}

// actAsScript treats the arguments of a script as those of a program that is not known.
func (c *call) actAsScript(args []string) {
	c.args = args
	actUnknown(c)
}

// interpreter is for a language that we do not read. The flags are those that bring code.
func interpreter(inline string) func(*call) {
	return func(c *call) {
		switch script, input := c.operand(0), c.at.stdin; {
		case c.has(inline):
			if c.mark(InlineCode); c.has("-i") {
				c.touches(Writes, c.operands...)
			}
			c.actAsScript(c.operands)
		case strings.Contains(script, "://"):
			c.mark(ComputedCode)
		case script != "" && !among("- /dev/stdin", script):
			c.runFile(script, nil, false)
			c.actAsScript(c.after(1))
		case input.file != "":
			c.runFile(input.file, nil, false)
		case input.text != terminal && isExact(input.text):
			c.mark(InlineCode)
		case input.text != terminal:
			c.mark(ComputedCode)
		}
	}
}

func python(c *call) {
	// All that follows a module's name is the module's.
	for i, arg := range c.args {
		own := programOf(c.name).arguments(c.args[:i+1])
		if module := own.valuesOf("-m"); module != nil && !own.has("-c") {
			if among("timeit pdb code", module[0]) {
				c.mark(InlineCode)
			}
			c.actAsScript(c.args[i+1:])
			return
		}
		if len(own.operands) > 0 || !c.spend(stepWork+i*len(arg)+i*8) {
			break
		}
	}
	interpreter("-c")(c)
}

var (
	// An awk program runs a command, or opens a file, in these ways.
	awkReaches = lazyPattern(`\bsystem\s*\(|\|&?\s*getline|getline[^;}]*<|\bprintf?\b[^;}]*(?:\||>)|\bENVIRON\b`)
	awkText    = lazyPattern(`"(?:[^"\\]|\\.)*"`)
)

func awk(c *call) {
	code, files := strings.Join(c.valuesOf("-e --source"), "\n"), c.operands
	if !c.has("-f -e --file --source") {
		code, files = c.operand(0), c.after(1)
	}
	for _, file := range c.valuesOf("-f --file") {
		c.runFile(file, nil, false)
	}
	if strings.HasPrefix(code, unknownMark) || awkReaches().MatchString(awkText().ReplaceAllString(code, `""`)) {
		c.mark(InlineCode)
	}
	if c.touches(Reads, files...); c.has("-i --include") {
		c.touches(Writes, files...)
	}
}
