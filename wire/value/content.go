package value

import (
	"unicode/utf8"

	"github.com/libacs/libacs/internal/words"
)

// canonicalEnd passes over a string's content for as long as it is spelt canonically, with
// whole characters and the two-letter escapes. It reports whether it stopped at neither
// invalid UTF-8 nor the middle of a character.
func canonicalEnd(data []byte, at int) (end int, isUTF8 bool) {
	for ; at+words.Size <= len(data); at += words.Size {
		if other := notPlain(words.At(data, at)); other != 0 {
			if at += words.First(other); data[at] == '"' {
				return at, true
			}
			break
		}
	}
	// Past plain ASCII, a branch for each escape or accent would be mispredicted.
	state := uint64(between)
	for ; at+8 <= len(data); at += 8 {
		b := data[at : at+8]
		next := step(step(step(step(step(step(step(step(state, b[0]), b[1]), b[2]), b[3]), b[4]), b[5]), b[6]), b[7]) & stateMask
		if next == stopped {
			break
		}
		state = next
	}
	for ; at < len(data) && step(state, data[at])&stateMask != stopped; at++ {
		state = step(state, data[at]) & stateMask
	}
	if state == afterBackslash {
		return at - 1, true
	}
	return at, state == between && (at == len(data) || data[at] < utf8.RuneSelf)
}

// notPlain marks the first quote, backslash, control character or byte past ASCII. Later marks can be wrong.
func notPlain(word uint64) uint64 {
	// Flipping one bit makes a quote the byte just above the control characters.
	// Subtracting then borrows at exactly the bytes that are sought.
	return (((word ^ 2*words.EachByte) - 0x21*words.EachByte) | ((word ^ '\\'*words.EachByte) - words.EachByte) | word) & words.Marks
}

// Each state is the place, in a byte's row of transitions, of the state that follows it.
const (
	stopped = 6 * iota
	between
	afterBackslash
	oneMore
	twoMore
	threeMore
	// These first bytes allow only some second bytes, in table 3-7 of the Unicode Standard.
	afterE0
	afterED
	afterF0
	afterF4

	stateMask = 1<<6 - 1
)

func step(state uint64, next byte) uint64 { return transitions[next] >> (state & stateMask) }

var transitions = func() (rows [256]uint64) {
	for _, edge := range []struct{ from, low, high, to uint64 }{
		{between, ' ', '"' - 1, between}, {between, '"' + 1, '\\' - 1, between}, {between, '\\' + 1, 0x7f, between},
		{between, '\\', '\\', afterBackslash},
		{between, 0xc2, 0xdf, oneMore}, {oneMore, 0x80, 0xbf, between},
		{between, 0xe1, 0xec, twoMore}, {between, 0xee, 0xef, twoMore}, {twoMore, 0x80, 0xbf, oneMore},
		{between, 0xe0, 0xe0, afterE0}, {afterE0, 0xa0, 0xbf, oneMore},
		{between, 0xed, 0xed, afterED}, {afterED, 0x80, 0x9f, oneMore},
		{between, 0xf1, 0xf3, threeMore}, {threeMore, 0x80, 0xbf, twoMore},
		{between, 0xf0, 0xf0, afterF0}, {afterF0, 0x90, 0xbf, twoMore},
		{between, 0xf4, 0xf4, afterF4}, {afterF4, 0x80, 0x8f, twoMore},
	} {
		for b := edge.low; b <= edge.high; b++ {
			rows[b] |= edge.to << edge.from
		}
	}
	for _, letter := range []byte(shortEscapes) {
		rows[letter] |= between << afterBackslash
	}
	return rows
}()
