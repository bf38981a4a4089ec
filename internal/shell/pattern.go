package shell

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// Pattern picks commands, as "git push -f|--force !--dry-run" does. Its first word is the program, a word
// that starts with a dash is a flag, and the others are the first operands in order, where ... skips any.
type Pattern struct {
	program  choice
	operands []choice
	flags    []choice
	// absent are flags and operands that the command must not have.
	absent choice
	// hasValue is set if an operand follows a flag, and so may be meant as its value.
	hasValue bool
}

// choice has alternatives, each with wildcards.
type choice []string

const anyOperands = "..."

// ParsePattern does not quote the pattern in its error.
func ParsePattern(text string) (p Pattern, err error) {
	words := strings.Fields(text)
	if len(words) == 0 || strings.ContainsAny(words[0][:1], "-!") || strings.Contains(words[0], "/") {
		return p, errors.New("a pattern starts with a program's name, without its folder")
	}
	p.program = strings.Split(strings.ToLower(words[0]), "|")
	if strings.ContainsAny(words[0], "^$\\") || slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains(strings.Split(word, "|"), "") || strings.HasSuffix(word, ",") || strings.ContainsAny(word, `"'`)
	}) {
		return p, errors.New("a pattern has words with wildcards: no quotes, commas or regular expressions, and no space beside a |")
	}
	for i, word := range words[1:] {
		if excluded, isExcluded := strings.CutPrefix(word, "!"); isExcluded {
			p.absent = append(p.absent, strings.Split(excluded, "|")...)
		} else if word[0] == '-' {
			p.flags = append(p.flags, strings.Split(word, "|"))
		} else {
			p.operands, p.hasValue = append(p.operands, strings.Split(word, "|")), p.hasValue || words[i][0] == '-'
		}
	}
	return p, nil
}

func (c choice) takes(word string) bool {
	// A wildcard here also stands for a slash.
	hidden := strings.ReplaceAll(word, "/", "\x00")
	return slices.ContainsFunc(c, func(alternative string) bool {
		fits, _ := path.Match(strings.ReplaceAll(alternative, "/", "\x00"), hidden)
		return fits || alternative == word
	})
}

// Matches reports whether a program with these arguments fits. In doubt it does.
func (p Pattern) Matches(name string, args []string) bool {
	if !p.program.takes(name) {
		return false
	}
	known := *programOf(name)
	if known.hasMoreFlags {
		known.flagsEndAt = 0
	}
	given := known.arguments(args)
	// A program with flags that we do not know may take -force for one.
	flags := slices.Concat(given.flags, slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		return !known.hasMoreFlags || !strings.HasPrefix(arg, "-")
	}))
	for _, wanted := range p.flags {
		if !slices.ContainsFunc(flags, wanted.takes) && !given.has(strings.Join(wanted, " ")) && !slices.ContainsFunc(wanted, given.hasLetters) {
			return false
		}
	}
	for _, excluded := range p.absent {
		words := given.operands
		if strings.HasPrefix(excluded, "-") {
			words = given.flags
		}
		if slices.ContainsFunc(words, choice{excluded}.takes) && !slices.Contains(args, excluded+"=false") {
			return false
		}
	}
	return p.matchesOperands(given) || p.hasValue && p.matchesOperands(programOf("").arguments(args))
}

// hasLetters reports whether a word such as -rf has only flags that were given.
func (a *arguments) hasLetters(word string) bool {
	return len(word) > 2 && !strings.ContainsFunc(word[1:], func(letter rune) bool { return !slices.Contains(a.flags, "-"+string(letter)) })
}

func (p Pattern) matchesOperands(given arguments) bool {
	// reached says, for each count of the pattern's operands, whether those so far can have matched that many.
	reached := make([]bool, len(p.operands)+1)
	reached[0] = true
	skips := func(at int) bool { return at < len(p.operands) && p.operands[at][0] == anyOperands }
	for i := 0; ; i++ {
		for at := range p.operands {
			reached[at+1] = reached[at+1] || reached[at] && skips(at)
		}
		if reached[len(p.operands)] || i == len(given.operands) {
			return reached[len(p.operands)]
		}
		for at := len(p.operands) - 1; at >= 0; at-- {
			reached[at+1] = reached[at+1] || reached[at] && p.operands[at].takes(given.operands[i])
			reached[at] = reached[at] && (skips(at) || given.mayBeValueOf[i] != "")
		}
	}
}
