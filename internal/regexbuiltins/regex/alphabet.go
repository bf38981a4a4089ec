package regex

import (
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Past these sizes an automaton would cost more than it saves.
const (
	maxInstructions = 1 << 15
	maxClasses      = 2048
	maxAlphabetWork = 1 << 22
)

// A class is a set of characters that a pattern cannot tell apart, and a column
// of a transition table.
type class = uint16

const (
	// multibyte has no transitions. It sends a byte over 127 out of the inner loop.
	multibyte class = iota
	endOfText
	firstClass
)

// A context is what \b, ^ and $ can see of a neighbouring character.
type context uint8

const (
	atEdge context = iota
	atNewline
	atWord
	atOther
	contexts
)

var contextSamples = [contexts]rune{atEdge: -1, atNewline: '\n', atWord: 'a', atOther: ' '}

type alphabet struct {
	ofByte [256]class
	// Each range of characters runs from its start to the next one.
	rangeStarts []rune
	ofRange     []class
	// By class:
	samples  []rune
	contexts []context
}

// newAlphabet returns nil for a program that is too large.
func newAlphabet(program *syntax.Prog) *alphabet {
	if len(program.Inst) > maxInstructions {
		return nil
	}
	var assertions syntax.EmptyOp
	for _, inst := range program.Inst {
		if inst.Op == syntax.InstEmptyWidth {
			assertions |= syntax.EmptyOp(inst.Arg)
		}
	}
	seesWords := assertions&(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) != 0
	seesLines := assertions&(syntax.EmptyBeginLine|syntax.EmptyEndLine) != 0
	sets := [][]rune{{'\n', '\n'}, {'0', '9', 'A', 'Z', '_', '_', 'a', 'z'}}
	for _, inst := range distinctSets(program) {
		sets = append(sets, runeRanges(inst.Rune, syntax.Flags(inst.Arg)))
	}
	a := &alphabet{samples: []rune{multibyte: -1, endOfText: -1}, contexts: []context{multibyte: atOther, endOfText: atEdge}}
	var parts []int
	if a.rangeStarts, parts = partition(sets); parts == nil {
		return nil
	}
	classOfPart := map[int]class{}
	for i, sample := range a.rangeStarts {
		if classOfPart[parts[i]] == 0 {
			if len(a.samples) == maxClasses {
				return nil
			}
			classOfPart[parts[i]] = class(len(a.samples))
			seen := atOther
			if seesWords && syntax.IsWordChar(sample) {
				seen = atWord
			} else if seesLines && sample == '\n' {
				seen = atNewline
			}
			a.samples, a.contexts = append(a.samples, sample), append(a.contexts, seen)
		}
		a.ofRange = append(a.ofRange, classOfPart[parts[i]])
	}
	for char := range rune(utf8.RuneSelf) {
		a.ofByte[char] = a.ofRune(char)
	}
	return a
}

// distinctSets returns the instructions that read a character, less the copies
// that a repetition makes.
func distinctSets(program *syntax.Prog) []*syntax.Inst {
	type identity struct {
		first  *rune
		length int
		flags  uint32
	}
	var insts []*syntax.Inst
	seen := map[identity]bool{}
	for i := range program.Inst {
		if inst := &program.Inst[i]; len(inst.Rune) > 0 {
			if id := (identity{&inst.Rune[0], len(inst.Rune), inst.Arg}); !seen[id] {
				seen[id], insts = true, append(insts, inst)
			}
		}
	}
	return insts
}

// runeRanges returns a character class, or one literal, as pairs of bounds.
func runeRanges(runes []rune, flags syntax.Flags) []rune {
	if len(runes) != 1 {
		return runes
	}
	ranges := []rune{runes[0], runes[0]}
	if flags&syntax.FoldCase != 0 {
		for other := unicode.SimpleFold(runes[0]); other != runes[0]; other = unicode.SimpleFold(other) {
			ranges = append(ranges, other, other)
		}
	}
	return ranges
}

// partition cuts the characters into ranges, and gives ranges that are in the
// same sets the same part. It returns nil if that is too much work.
func partition(sets [][]rune) (starts []rune, parts []int) {
	starts = []rune{0}
	for _, set := range sets {
		for i := 0; i < len(set); i += 2 {
			starts = append(starts, set[i], set[i+1]+1)
		}
	}
	slices.Sort(starts)
	starts = slices.Clone(slices.Compact(starts))
	parts = make([]int, len(starts))
	work, renamed := 0, map[int]int{}
	for _, set := range sets {
		clear(renamed)
		for i := 0; i < len(set); i += 2 {
			at, _ := slices.BinarySearch(starts, set[i])
			for ; starts[at] <= set[i+1]; at++ {
				if work++; work > maxAlphabetWork {
					return nil, nil
				}
				if renamed[parts[at]] == 0 {
					renamed[parts[at]] = work // a name that no part has yet
				}
				parts[at] = renamed[parts[at]]
			}
		}
	}
	return starts, parts
}

func (a *alphabet) ofRune(char rune) class {
	at, exact := slices.BinarySearch(a.rangeStarts, char)
	if !exact {
		at--
	}
	return a.ofRange[at]
}

// after returns the class and size of the character at an offset.
func (a *alphabet) after(text string, at int) (class, int) {
	switch {
	case at == len(text):
		return endOfText, 0
	case text[at] < utf8.RuneSelf:
		return a.ofByte[text[at]], 1
	}
	char, size := utf8.DecodeRuneInString(text[at:])
	return a.ofRune(char), size
}

// before returns the class and size of the character that ends at an offset.
func (a *alphabet) before(text string, at int) (class, int) {
	switch {
	case at == 0:
		return endOfText, 0
	case text[at-1] < utf8.RuneSelf:
		return a.ofByte[text[at-1]], 1
	}
	char, size := utf8.DecodeLastRuneInString(text[:at])
	return a.ofRune(char), size
}
