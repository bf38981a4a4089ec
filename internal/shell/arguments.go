package shell

import (
	"slices"
	"strings"
)

// arguments are a command's words as its program would sort them.
type arguments struct {
	// flags has -rf as -r and -f, and --force=yes as --force.
	flags    []string
	values   []flagValue
	operands []string
	// mayBeValueOf has, for each operand, the flag just before it if that may take a value.
	mayBeValueOf []string
}

type flagValue struct{ flag, text string }

func (p *program) arguments(args []string) (a arguments) {
	doubtful, hasEnded := "", false
	for i := 0; i < len(args); i++ {
		word := args[i]
		if hasEnded || len(word) < 2 || word[0] != '-' {
			a.operands, a.mayBeValueOf = append(a.operands, word), append(a.mayBeValueOf, doubtful)
			if len(a.operands) == 1 && p.subcommand != nil {
				p = p.subcommand(word)
			}
			doubtful, hasEnded = "", hasEnded || p.flagsEndAt > 0 && len(a.operands) >= p.flagsEndAt
			continue
		}
		flag, text, hasValue := strings.Cut(word, "=")
		if hasEnded = word == "--"; word[1] != '-' && !p.hasWordFlags && !among(p.valued, word) {
			flag, text, hasValue = a.addLetters(word[1:], p)
		}
		if a.flags = append(a.flags, flag); !hasValue && i+1 < len(args) && among(p.valued, flag) {
			i++
			text, hasValue = args[i], true
		}
		if doubtful = ""; hasValue {
			a.values = append(a.values, flagValue{flag, text})
		} else if p.hasMoreFlags && !hasEnded {
			doubtful = flag
		}
	}
	return a
}

// addLetters adds all flags of a word such as -xzf but the last, which it returns with any value joined to it.
func (a *arguments) addLetters(letters string, p *program) (flag, text string, hasValue bool) {
	for i, letter := range letters {
		if flag != "" {
			a.flags = append(a.flags, flag)
		}
		flag, text = "-"+string(letter), letters[min(i+len(string(letter)), len(letters)):]
		if text != "" && (among(p.valued, flag) || among(p.joined, flag)) {
			return flag, text, true
		}
	}
	return flag, "", false
}

// abbreviates reports whether a program would take a flag for another, as it takes --rec for --recursive.
func abbreviates(given, flag string) bool {
	return given == flag || len(given) > 2 && strings.HasPrefix(given, "--") && strings.HasPrefix(flag, given)
}

// has reports whether one of the flags in a list was given, perhaps abbreviated.
func (a *arguments) has(flags string) bool {
	for flag := range strings.FieldsSeq(flags) {
		if slices.ContainsFunc(a.flags, func(given string) bool { return abbreviates(given, flag) }) {
			return true
		}
	}
	return false
}

func (a *arguments) valuesOf(flags string) (texts []string) {
	for _, value := range a.values {
		if among(flags, value.flag) {
			texts = append(texts, value.text)
		}
	}
	return texts
}

// after returns the operands that follow the first few.
func (a *arguments) after(count int) []string { return a.operands[min(count, len(a.operands)):] }

// operand returns "" if there are too few.
func (a *arguments) operand(index int) string {
	if index >= len(a.operands) {
		return ""
	}
	return a.operands[index]
}
