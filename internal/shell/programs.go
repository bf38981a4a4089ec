package shell

import (
	"strings"
	"sync"
)

// program is what is known of some programs' arguments.
type program struct {
	names string
	// valued has the flags that take a value, and joined those that take one only in the same word.
	valued, joined string
	// hasWordFlags is set if -name is one flag.
	hasWordFlags bool
	// hasMoreFlags is set if valued may lack some.
	hasMoreFlags bool
	// flagsEndAt is the number of operands after which every word is an operand, if there is one.
	flagsEndAt int
	// subcommand gives the entry for the words after the first operand.
	subcommand func(string) *program
	act        func(*call)
}

// programs is filled on first use, since its entries lead back to it.
var (
	programs     map[string]*program
	listPrograms sync.Once
)

// programOf has no act for a program that is not known.
func programOf(name string) *program {
	listPrograms.Do(func() {
		programs = map[string]*program{}
		for _, group := range [][]program{shellBuiltins(), wrappers(), interpreters(), textPrograms(), filePrograms(), transferPrograms(), gitPrograms()} {
			for i := range group {
				for name := range strings.FieldsSeq(group[i].names) {
					programs[name] = &group[i]
				}
			}
		}
	})
	// A name can end in a version, as python3.12 does.
	for _, name := range []string{name, strings.TrimRight(name, "0123456789.")} {
		if known := programs[name]; known != nil {
			return known
		}
	}
	return &program{hasMoreFlags: true}
}

// actUnknown takes each word that could be a path for one, and a known program after -- for a command.
func actUnknown(c *call) {
	for i, word := range c.args {
		if word == "--" && i+1 < len(c.args) && programOf(programName(c.args[i+1])).act != nil {
			c.run(c.args[i+1:])
			return
		}
		flag, joined, hasValue := strings.Cut(word, "=")
		if !hasValue {
			flag, joined = c.args[max(i-1, 0)], word
		}
		switch file := strings.TrimPrefix(strings.TrimPrefix(joined, "file://"), "@"); {
		case strings.HasPrefix(file, "-") || strings.Contains(file, "://") || strings.ContainsAny(file, " \n") && !strings.HasPrefix(file, "/"):
		// The program uses these, and shows nobody.
		case among("--env-file --kubeconfig", flag):
		// These are expressions, such as .key.
		case among("--jq --query", flag):
		case strings.Contains(file, "/") && !strings.HasPrefix(file, unknownMark) && among("-o -out --out --output --output-file --outfile --out-dir --outdir --outDir --output-dir --prefix --target-dir", flag):
			c.touches(Writes, file)
		default:
			c.touches(Names, file)
		}
	}
}

func actNot(*call) {}
