package regex

import (
	"math"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

// byteSet has 1 for each member, so that look-ups can be joined without branches.
type byteSet [256]uint8

// A prefilter knows that each match holds a required byte, with only leading
// bytes before it.
type prefilter struct {
	required, leading byteSet
	only              int // the one required byte, else -1
}

// maxShare is the largest share of text, per thousand, that required bytes may have.
const maxShare = 100

// newPrefilter returns nil unless every match holds a byte that is rare in ordinary text.
func newPrefilter(tree *syntax.Regexp) *prefilter {
	facts := analyse(tree)
	if facts.share > maxShare {
		return nil
	}
	filter, members := &prefilter{required: facts.required, leading: facts.leading}, 0
	for b, member := range filter.required {
		if member != 0 {
			filter.only, members = b, members+1
		}
	}
	if members != 1 {
		filter.only = -1
	}
	return filter
}

// next returns the first required byte at or after from, -1 if there is none,
// and the earliest offset at which a match can start.
func (f *prefilter) next(text string, from int) (start, hit int) {
	if f.only >= 0 {
		hit = strings.IndexByte(text[from:], byte(f.only))
	} else {
		hit = f.required.index(text[from:])
	}
	if hit < 0 {
		return 0, -1
	}
	hit += from
	for start = hit; start > from && f.leading[text[start-1]] != 0; {
		start--
	}
	return start, hit
}

func (s *byteSet) index(text string) int {
	rest := text
	for len(rest) > 8 && s[rest[0]]|s[rest[1]]|s[rest[2]]|s[rest[3]]|s[rest[4]]|s[rest[5]]|s[rest[6]]|s[rest[7]] == 0 {
		rest = rest[8:]
	}
	for i := range len(rest) {
		if s[rest[i]] != 0 {
			return len(text) - len(rest) + i
		}
	}
	return -1
}

func (s *byteSet) add(other *byteSet) {
	for b := range s {
		s[b] |= other[b]
	}
}

func (s *byteSet) addRange(low, high rune) {
	for b := low; b <= high; b++ {
		s[b] = 1
	}
}

// byteFacts describes the matches of one node of a pattern.
type byteFacts struct {
	all, required, leading byteSet
	share                  float64 // of required in ordinary text; infinite if none is required
}

func analyse(node *syntax.Regexp) byteFacts {
	facts := byteFacts{share: math.Inf(1)}
	switch node.Op {
	case syntax.OpLiteral:
		for i := range node.Rune {
			facts.append(characterFacts(runeRanges(node.Rune[i:i+1], node.Flags)))
		}
	case syntax.OpCharClass:
		return characterFacts(node.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return characterFacts([]rune{0, unicode.MaxRune})
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range node.Sub {
			facts.append(analyse(sub))
		}
	case syntax.OpStar, syntax.OpQuest, syntax.OpRepeat:
		if facts = analyse(node.Sub[0]); node.Op != syntax.OpRepeat || node.Min == 0 {
			facts.share = math.Inf(1)
		}
	case syntax.OpAlternate:
		optional := false
		for _, sub := range node.Sub {
			branch := analyse(sub)
			facts.all.add(&branch.all)
			facts.required.add(&branch.required)
			facts.leading.add(&branch.leading)
			optional = optional || math.IsInf(branch.share, 1)
		}
		if !optional {
			facts.share = facts.required.share()
		}
	}
	return facts
}

// append adds the next part of a sequence, and keeps the rarest requirement.
func (f *byteFacts) append(next byteFacts) {
	if next.share < f.share {
		f.share, f.required, f.leading = next.share, next.required, next.leading
		f.leading.add(&f.all)
	}
	f.all.add(&next.all)
}

// characterFacts requires the first byte of a character. Both sets take whole
// characters, so a search never starts inside one.
func characterFacts(ranges []rune) (facts byteFacts) {
	multibyte := false
	for i := 0; i < len(ranges); i += 2 {
		low, high := ranges[i], ranges[i+1]
		facts.required.addRange(low, min(high, utf8.RuneSelf-1))
		if high < utf8.RuneSelf {
			continue
		}
		multibyte = true
		facts.required.addRange(firstByte(max(low, utf8.RuneSelf)), firstByte(high))
		// Any byte of broken UTF-8 reads as this character.
		if low <= utf8.RuneError && utf8.RuneError <= high {
			facts.required.addRange(utf8.RuneSelf, math.MaxUint8)
		}
	}
	if facts.all = facts.required; multibyte {
		facts.all.addRange(utf8.RuneSelf, math.MaxUint8)
	}
	facts.share = facts.required.share()
	return facts
}

// firstByte also orders the surrogates, which have no encoding.
func firstByte(char rune) rune {
	if !utf8.ValidRune(char) {
		return 0xED
	}
	return rune(string(char)[0])
}

func (s *byteSet) share() (share float64) {
	for b, member := range s {
		share += float64(member) * byteShares[b]
	}
	return share
}

// byteShares is a rough guess, per thousand bytes of prose and JSON. A wrong one
// costs little: a search drops a prefilter that does not pay.
var byteShares = func() (shares [256]float64) {
	for b := range shares {
		shares[b] = 0.3
	}
	for share, members := range map[float64]string{
		150: " ", 90: "e", 60: "taoin", 45: "srh", 25: "ldcu", 15: "mfpgwy", 10: `b.,"`, 7: "vk\n", 3: "-:'_/",
		1.5: "xjqz()ABCDEFGHILMNOPRSTW", 1: "0123456789",
	} {
		for _, b := range members {
			shares[b] = share
		}
	}
	return shares
}()
