package shell

import (
	"cmp"
	"slices"
	"strings"
)

// textPrograms read files, or only look at their names.
func textPrograms() []program {
	return []program{
		{names: "stat file du df tree which whereis type hash man help printenv ps pgrep kill realpath readlink wait jobs tr yes", act: actNot},
		{names: "ls", valued: "-I --ignore", act: printing(listed)},
		{names: "date seq whoami uname hostname nproc id uuidgen basename", act: printing(func(c *call) string {
			if words := strings.Join(c.args, " "); strings.Contains(words, "..") && c.name == "basename" || c.name != "basename" && strings.ContainsAny(words, "/") {
				return unknownOutput
			}
			return "$(" + c.name + ")" + roughMark + "\n"
		})},
		{names: "dirname", act: printing(func(c *call) string {
			return cmp.Or(c.operand(0)[:strings.LastIndex(c.operand(0), "/")+1], ".") + marksOf(c.operand(0)) + "\n"
		})},
		{names: "mktemp", valued: "-p --suffix", act: printing(func(c *call) string {
			if len(c.operands) > 0 && !c.has("-t -p --tmpdir") {
				return c.operands[0] + roughMark + "\n"
			}
			return cmp.Or(append(c.valuesOf("-p --tmpdir"), "/tmp")...) + "/tmp.XXXXXX" + roughMark + "\n"
		})},
		{names: "cat", act: cat},
		{names: "head tail", valued: "-n -c --lines --bytes", act: filter},
		{names: "sort", valued: "-k -t -o -S -T --key --output --field-separator", act: func(c *call) {
			filter(c)
			c.touches(Writes, c.valuesOf("-o --output")...)
		}},
		{names: "uniq xxd", valued: "-f -s -w -l -g", act: func(c *call) {
			c.touches(Reads, c.operand(0))
			c.touches(Writes, c.operand(1))
			c.passOn(c.name == "uniq" && len(c.operands) == 0)
		}},
		{names: "cut paste", valued: "-d -f -c -b", act: reading},
		{names: "less more bat batcat nl tac rev od hexdump strings fold column comm cmp wc zcat bzcat xzcat md5sum md5 sha1sum sha256sum sha512sum shasum cksum", act: reading},
		{names: "base64 base32 iconv", valued: "-o --output", act: func(c *call) {
			reading(c)
			c.touches(Writes, c.valuesOf("-o --output")...)
		}},
		{names: "diff", valued: "-x -I -U --exclude", act: func(c *call) { c.touches(Reads, treesIf(c.has("-r --recursive"), c.operands)...) }},
		{names: "grep egrep fgrep zgrep", valued: "-e -f -m -A -B -C -d --regexp --file --include --exclude --exclude-dir --max-count --context", act: search},
		{names: "rg ag ack", valued: "-e -f -m -A -B -C -g -t -T -r -j --regexp --file --glob --iglob --type --type-not --max-count --context --replace --pre", act: search},
		{names: "jq yq", valued: "-f --from-file --indent", act: query},
		{names: "sed gsed", valued: "-e -f -l --expression --file", joined: "-i", act: sed},
		{names: "acs", act: func(c *call) {
			if !among("validate test eval", c.operand(0)) {
				actUnknown(c)
			}
		}},
	}
}

func marksOf(text string) string {
	if strings.Contains(text, unknownMark) {
		return unknownMark
	}
	return roughMark
}

func reading(c *call) { c.touches(Reads, c.operands...) }

func listed(c *call) string {
	if len(c.operands) > 1 || c.has("-l -R") {
		return unknownOutput
	}
	if HasWildcard(c.operand(0)) {
		return c.operand(0) + roughMark + "\n"
	}
	return "*" + roughMark + "\n"
}

func cat(c *call) {
	var printed strings.Builder
	for _, file := range c.operands {
		if c.touches(Reads, file); file == "-" {
			printed.WriteString(unknownOutput)
		} else if text := c.contentOf(file); c.spend(len(text)) {
			printed.WriteString(text)
		}
	}
	if c.result.printed = printed.String(); len(c.operands) == 0 {
		c.result.printed = c.input()
	}
}

// input is what the command is fed, as a part of what it prints.
func (c *call) input() string {
	if c.at.stdin.text == terminal {
		return unknownOutput
	}
	return c.at.stdin.text
}

// passOn is for a program that prints some of the lines of its input.
func (c *call) passOn(readsInput bool) {
	if readsInput {
		c.result.printed = strings.TrimSuffix(c.input(), "\n") + roughMark + "\n"
	}
}

func filter(c *call) {
	reading(c)
	c.passOn(len(c.operands) == 0 && !c.has("-c --bytes"))
}

func search(c *call) {
	files := c.operands
	if !c.has("-e -f") && c.valuesOf("--regexp --file") == nil && !slices.Contains(c.flags, "--files") {
		files = c.after(1)
	}
	c.touches(Reads, c.valuesOf("-f --file")...)
	c.run(c.valuesOf("--pre"))
	isGrep := strings.HasSuffix(c.name, "grep")
	if isRecursive := c.has("-r -R --recursive --dereference-recursive") || !isGrep && (len(files) > 0 || c.at.stdin.text == terminal); !isRecursive {
		c.touches(Reads, files...)
		c.passOn(len(files) == 0 && !c.has("-o --only-matching") && isGrep)
		return
	}
	var found []string
	for _, name := range c.valuesOf("--include -g --glob --iglob") {
		if !strings.HasPrefix(name, "!") && c.spend(len(files)*stepWork) {
			found = append(found, below(files, name[strings.LastIndex(name, "/")+1:])...)
		}
	}
	if found == nil {
		found = below(files, "")
	}
	if c.has("-l --files-with-matches") {
		c.result.printed = strings.Join(found, "\n") + "\n"
	}
	if !slices.Contains(c.flags, "--files") {
		c.touches(Reads, slices.Concat(files, found)...)
	}
}

func query(c *call) {
	// These take a name and a value, which is no file.
	var args []string
	for i := 0; i < len(c.args); i++ {
		if among("--arg --argjson", c.args[i]) {
			i += 2
		} else {
			args = append(args, c.args[i])
		}
	}
	c.arguments = programOf(c.name).arguments(args)
	if c.name == "yq" && among("e eval ea eval-all", c.operand(0)) {
		c.operands = c.after(1)
	}
	files := c.after(1)
	if c.has("-f --from-file") {
		files = c.operands
	}
	if c.touches(Reads, files...); c.has("-i --inplace --in-place") {
		c.touches(Writes, files...)
	}
}

var (
	// What follows an address, or the three parts of an s command.
	sedCommand = `(?:(?:^|[;{\n])\s*(?:[\d$,!]|/(?:[^/\\]|\\.)*/)*\s*|s/(?:[^/\\]|\\.)*/(?:[^/\\]|\\.)*/[gpiI\d]*|s\|[^|]*\|[^|]*\|[gpiI\d]*|s#[^#]*#[^#]*#[gpiI\d]*)`
	sedReaches = lazyPattern(sedCommand + `(?:e(?:[\s;}g]|$)|[wWrR]\s+\S*[/.]\S*)`)
	sedEmpties = lazyPattern(`^(?:1,\$)?d$`)
)

func sed(c *call) {
	// BSD's sed takes the suffix of -i as a word of its own.
	operands := slices.DeleteFunc(slices.Clone(c.operands), func(operand string) bool { return operand == "" })
	code := strings.Join(c.valuesOf("-e --expression"), "\n")
	if !c.has("-e -f --expression --file") && len(operands) > 0 {
		code, operands = operands[0], operands[1:]
	}
	if sedReaches().MatchString(code) {
		c.mark(InlineCode)
	}
	if c.touches(Reads, operands...); c.has("-i --in-place") && sedEmpties().MatchString(code) {
		c.touches(Empties, operands...)
	} else if c.has("-i --in-place") {
		c.touches(Writes, operands...)
	}
}
