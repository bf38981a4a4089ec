package shell

import (
	"cmp"
	"slices"
	"strings"
)

// wrappers start another command.
func wrappers() []program {
	return []program{
		{names: "sudo doas pkexec run0", valued: "-u -g -C -D -p -r -t -T -R -U -h --user --group --chdir --prompt --role --type --host --chroot --close-from --command-timeout --other-user", flagsEndAt: 1, act: sudo},
		{names: "env", valued: "-u -C -S -a -P --unset --chdir --split-string --argv0", flagsEndAt: 1, act: env},
		{names: "command builtin noglob nocorrect", flagsEndAt: 1, act: func(c *call) {
			if !c.has("-v -V") {
				c.result = c.run(c.operands)
			}
		}},
		{names: "nohup setsid busybox toybox unbuffer chronic caffeinate cross-env torsocks proxychains fakeroot valgrind", flagsEndAt: 1, act: wrap(0)},
		{names: "exec", valued: "-a", flagsEndAt: 1, act: wrap(0)},
		{names: "nice ionice", valued: "-n -c --adjustment --class --classdata", flagsEndAt: 1, act: wrap(0)},
		{names: "stdbuf", valued: "-i -o -e --input --output --error", flagsEndAt: 1, act: wrap(0)},
		{names: "time strace ltrace", valued: "-o -f -e -s -p -u -E --output --format", flagsEndAt: 1, act: traced},
		{names: "unshare systemd-run xvfb-run sshpass", valued: "-s -p --unit --property", hasMoreFlags: true, flagsEndAt: 1, act: wrap(0)},
		{names: "nsenter", valued: "-t -S -G --target", flagsEndAt: 1, act: wrap(0)},
		{names: "timeout gtimeout", valued: "-s -k --signal --kill-after", flagsEndAt: 1, act: wrap(1)},
		{names: "chroot taskset chrt gosu", flagsEndAt: 1, act: wrap(1)},
		{names: "flock", valued: "-w -E --timeout --wait --conflict-exit-code", flagsEndAt: 1, act: func(c *call) {
			if among("-c --command", c.operand(1)) {
				c.runCode(c.operand(2), nil)
			} else {
				c.run(c.after(1))
			}
		}},
		{names: "su runuser script sg", valued: "-c -s -u -g --command --shell --user --session-command", act: func(c *call) {
			if code := c.valuesOf("-c --command --session-command"); code != nil {
				c.runCode(strings.Join(code, "\n"), nil)
			} else if c.has("-u --user") {
				c.run(c.operands)
			} else {
				c.runInput(nil)
			}
		}},
		{names: "at batch", valued: "-f -q -t", act: func(c *call) { c.runInput(nil) }},
		{names: "watch", valued: "-n --interval", flagsEndAt: 1, act: func(c *call) { c.runWords(c.operands) }},
		{names: "ssh", valued: "-b -B -c -D -e -E -F -i -I -J -l -L -m -o -O -p -Q -R -S -w -W", flagsEndAt: 2, act: ssh},
		{names: "tmux", valued: "-t -s -n -c -L -S -f", act: func(c *call) {
			if among("new new-session new-window neww split-window splitw run run-shell send send-keys", c.operand(0)) {
				c.runWords(c.after(1))
			}
		}},
		{names: "xargs", valued: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars --max-lines", joined: "-i -e -l", flagsEndAt: 1, act: xargs},
		{names: "parallel", valued: "-j -n -N -a -I --jobs", hasMoreFlags: true, flagsEndAt: 1, act: parallel},
		{names: "find", hasWordFlags: true, valued: findValued, act: find},
		{names: "fd fdfind", valued: "-e -t -d -E --extension --type --max-depth --exclude", act: fd},
		{names: "npx bunx pnpx uvx", valued: "-p -c --package --call --from --with --python", hasMoreFlags: true, flagsEndAt: 1, act: func(c *call) {
			c.runCode(strings.Join(c.valuesOf("-c --call"), "\n"), nil)
			if len(c.operands) > 0 {
				name, _, _ := strings.Cut(c.operands[0][strings.LastIndex(c.operands[0], "/")+1:], "@")
				c.run(append([]string{name}, c.after(1)...))
			}
		}},
		{names: "uv poetry pipenv pdm hatch pipx conda mamba micromamba", valued: "-n -p --name --prefix --with --python --project --group --extra --package --env-file", hasMoreFlags: true, flagsEndAt: 2, act: runner("run")},
		{names: "npm pnpm yarn bundle", valued: "-w -F -C -c --workspace --filter --prefix --dir --cwd --call", hasMoreFlags: true, flagsEndAt: 2, act: runner("exec dlx x")},
		{names: "docker podman nerdctl docker-compose", valued: containerValued, hasMoreFlags: true, act: container},
	}
}

// wrap is for a wrapper whose command comes after so many operands.
func wrap(own int) func(*call) { return func(c *call) { c.run(c.after(own)) } }

func runner(subcommands string) func(*call) {
	return func(c *call) {
		switch script := c.operand(1); {
		case among("rimraf del-cli", c.operand(0)):
			c.run(c.operands)
		case !among(subcommands, c.operand(0)):
			actUnknown(c)
		case script == "-" || strings.HasSuffix(script, ".py") || strings.Contains(script, "://"):
			c.run(append([]string{"python"}, c.after(1)...))
		default:
			c.runCode(strings.Join(c.valuesOf("-c --call"), "\n"), nil)
			c.run(c.after(1))
		}
	}
}

func (c *call) runWords(words []string) { c.runCode(strings.Join(words, " "), nil) }

// runInput reads the code that a shell is given on its input.
func (c *call) runInput(args []string) {
	if input := c.at.stdin; input.file != "" {
		c.runFile(input.file, args, true)
	} else if input.text != terminal {
		c.runCode(input.text, args)
	}
}

// enter moves this command, and not the shell, to the folders that some flags name.
func (c *call) enter(flags string) {
	for _, folder := range c.valuesOf(flags) {
		c.scope = c.scope.entering(folder)
	}
}

func sudo(c *call) {
	if c.enter("-D --chdir"); c.has("-e --edit") {
		c.touches(Writes, c.operands...)
	} else if len(c.operands) == 0 {
		c.runInput(nil)
	}
	c.run(c.operands)
}

func env(c *call) {
	if c.enter("-C --chdir"); c.operand(0) == "-" {
		c.operands = c.operands[1:]
	}
	if split := c.valuesOf("-S --split-string"); split != nil {
		c.runCode("env "+strings.Join(split, " ")+` "$@"`, append([]string{}, c.operands...))
	} else {
		c.run(c.operands)
	}
}

func traced(c *call) {
	// Only time gives -f a value.
	if c.name != "time" {
		c.arguments = (&program{valued: "-o -e -s -p -u -E --output", flagsEndAt: 1}).arguments(c.args)
	}
	c.touches(Writes, c.valuesOf("-o --output")...)
	c.run(c.operands)
}

// ssh takes a remote command for a local one: what is risky here is risky there.
func ssh(c *call) {
	for _, option := range c.valuesOf("-o") {
		if name, code, _ := strings.Cut(strings.Replace(option, " ", "=", 1-min(strings.Count(option, "="), 1)), "="); strings.HasSuffix(strings.ToLower(name), "command") {
			c.runCode(code, nil)
		}
	}
	if len(c.operands) > 1 {
		c.runWords(c.after(1))
	} else {
		c.runInput(nil)
	}
}

// runOn reads a command that is given items, in place of a word or at its end.
func (c *call) runOn(words []string, placeholder string, items []string) {
	if c.at.stdin.text = terminal; placeholder == "" {
		c.run(slices.Concat(words, items))
		return
	}
	for _, item := range items {
		filled := make([]string, len(words))
		for i, word := range words {
			if !c.spend(len(word) + strings.Count(word, placeholder)*len(item)) {
				return
			}
			filled[i] = strings.ReplaceAll(word, placeholder, item)
		}
		c.run(filled)
	}
	c.result.printed = unknownOutput
}

func (c *call) inputItems(areLines bool) []string {
	text := strings.Map(func(char rune) rune {
		if char == 0 {
			return '\n'
		}
		return char
	}, c.at.stdin.text)
	// xargs takes quotes and escapes off its input.
	if c.touches(Reads, c.valuesOf("-a --arg-file")...); c.has("-a --arg-file -d --delimiter") || strings.ContainsAny(text, `'"\`) {
		return []string{unknownOutput}
	}
	if areLines {
		return strings.Split(strings.TrimSpace(text), "\n")
	}
	return strings.Fields(text)
}

func xargs(c *call) {
	placeholder := cmp.Or(c.valuesOf("-I -J -i --replace")...)
	if placeholder == "" && c.has("-i --replace") {
		placeholder = "{}"
	}
	c.runOn(c.operands, placeholder, c.inputItems(placeholder != ""))
}

func parallel(c *call) {
	words, items := c.operands, c.inputItems(true)
	if at := slices.Index(words, ":::"); at >= 0 {
		words, items = words[:at], words[at+1:]
	}
	code := strings.Join(words, " ")
	if !strings.Contains(code, "{}") {
		code += " {}"
	}
	c.runOn([]string{"sh", "-c", code}, "{}", items)
}

const findValued = "-name -iname -path -ipath -regex -iregex -type -maxdepth -mindepth -mtime -mmin -size -user -perm -newer -printf -fprint -fprint0 -fprintf -fls"

// below stands for the files with a name that a search of each folder can find.
func below(folders []string, name string) (found []string) {
	if len(folders) == 0 {
		folders = []string{"."}
	}
	for _, folder := range folders {
		found = append(found, strings.TrimSuffix(strings.TrimSuffix(folder, "/")+"/**/"+name, "/")+roughMark)
	}
	return found
}

func find(c *call) {
	var folders, found []string
	args := c.args
	for len(args) > 0 && among("-H -L -P -E -x", args[0]) {
		args = args[1:]
	}
	for ; len(args) > 0 && !strings.HasPrefix(args[0], "-") && !among("( !", args[0]); args = args[1:] {
		folders = append(folders, args[0])
	}
	names := c.valuesOf("-name -iname")
	// With a negation or an alternative, the names do not limit what is found.
	isNegated := func(i int) bool { return among("-name -iname", args[i]) && i > 0 && among("! -not", args[i-1]) }
	for i := range args {
		if isNegated(i) || among("-o -or ,", args[i]) && (i+1 == len(args) || !among("-name -iname", args[i+1])) {
			names = nil
		}
	}
	for _, name := range names {
		if c.spend(len(folders) * stepWork) {
			found = append(found, below(folders, name)...)
		}
	}
	if names == nil {
		found = below(folders, "")
	}
	printed := strings.Join(found, "\n") + "\n"
	for i := 0; i < len(args); i++ {
		switch {
		case among("-exec -execdir -ok -okdir", args[i]):
			end := i + 1
			for end < len(args) && args[end] != ";" && (args[end] != "+" || args[end-1] != "{}") {
				end++
			}
			c.runOn(args[i+1:end], "{}", found)
			i, printed = end, unknownOutput
		case args[i] == "-delete":
			c.touches(Deletes, found...)
		case args[i] == "-printf":
			printed = unknownOutput
		}
	}
	c.touches(Writes, c.valuesOf("-fprint -fprint0 -fprintf -fls")...)
	c.result.printed = printed
}

func fd(c *call) {
	at := slices.IndexFunc(c.args, func(arg string) bool { return among("-x -X --exec --exec-batch", arg) })
	if at >= 0 {
		c.arguments = programOf(c.name).arguments(c.args[:at])
	}
	name := ""
	if extensions := c.valuesOf("-e --extension"); len(extensions) == 1 {
		name = "*." + extensions[0]
	}
	found := below(c.after(1), name)
	if c.result.printed = strings.Join(found, "\n") + "\n"; at >= 0 {
		c.runOn(append(slices.Clip(c.args[at+1:]), "{}"), "{}", found)
	}
}

const containerValued = "-e -v -p -w -u -f -H -h -l -m --env --env-file --volume --publish --workdir --user --name --network --entrypoint --mount --platform " +
	"--file --context --host --label --memory --cpus --gpus --add-host --restart --cap-add --profile --project-name"

// container reads the command of exec and run.
func container(c *call) {
	at := slices.IndexFunc(c.operands[:min(2, len(c.operands))], func(operand string) bool { return operand == "exec" || operand == "run" })
	if at < 0 {
		actUnknown(c)
		return
	}
	// From here on, flags end at the image or the container.
	running := program{valued: c.program.valued, hasMoreFlags: true, flagsEndAt: at + 2, act: runInContainer}
	c.program, c.arguments = &running, running.arguments(c.args)
	runInContainer(c)
	c.readOtherWays(running, c.args, c.scope)
}

// runInContainer drops what the command writes, since its paths are the container's.
func runInContainer(c *call) {
	for _, volume := range c.valuesOf("-v --volume") {
		source, _, _ := strings.Cut(volume, ":")
		c.touches(Names, source)
	}
	files := len(c.Files)
	c.run(append(c.valuesOf("--entrypoint"), c.after(c.program.flagsEndAt)...))
	c.Files = slices.DeleteFunc(c.Files, func(file File) bool {
		files--
		return files < 0 && file.Effect != Reads && file.Effect != Deletes
	})
	c.spend(len(c.Files))
}
