package value

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const eachByte, highBits = 0x0101010101010101, 0x8080808080808080

// plainEnd returns the offset of the first quote, backslash or control character
// from at on, reading eight bytes at a time. nonASCII can be true too often.
func plainEnd(data []byte, at int) (end int, nonASCII bool) {
	var seen uint64
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64(data[at:])
		seen |= word
		// Flipping one bit makes a quote the byte just above the control characters.
		// Subtracting then borrows at exactly the bytes that are sought.
		if found := (((word ^ 2*eachByte) - 0x21*eachByte) | ((word ^ '\\'*eachByte) - eachByte)) &^ word & highBits; found != 0 {
			return at + bits.TrailingZeros64(found)/8, seen&highBits != 0
		}
	}
	for ; at < len(data) && data[at] >= ' ' && data[at] != '"' && data[at] != '\\'; at++ {
		seen |= uint64(data[at])
	}
	return at, seen&highBits != 0
}

// quoted writes the string that starts at the next byte, and reports whether it
// had an escape.
func (p *parser) quoted() (escaped bool, err error) {
	data, start := p.data, p.at
	unwritten, needsCheck := start, false
	for at := start + 1; ; escaped = true {
		var nonASCII bool
		at, nonASCII = plainEnd(data, at)
		needsCheck = needsCheck || nonASCII
		if at < len(data) && data[at] == '"' {
			if needsCheck && !utf8.Valid(data[start:at]) {
				return false, &SyntaxError{"a string has invalid UTF-8", start}
			}
			if len(p.out)+at-unwritten > p.maxBytes {
				return false, ErrTooLarge
			}
			p.out, p.at = append(p.out, data[unwritten:at+1]...), at+1
			return escaped, nil
		}
		if at+1 >= len(data) || data[at] != '\\' {
			p.at = at
			return false, p.unexpected()
		}
		switch data[at+1] {
		case '"', '\\', 'n', 't', 'r', 'b', 'f':
			at += 2
			continue
		}
		character, length := readEscape(data[at:])
		if length == 0 {
			return false, &SyntaxError{"an invalid escape or a lone surrogate", at}
		}
		if len(p.out)+at-unwritten > p.maxBytes {
			return false, ErrTooLarge
		}
		p.out = appendCharacter(append(p.out, data[unwritten:at]...), character)
		at += length
		unwritten = at
	}
}

// readEscape decodes `\/`, `\uXXXX` or a surrogate pair. Anything else has length 0.
func readEscape(text []byte) (character rune, length int) {
	if text[1] == '/' {
		return '/', 2
	}
	first, ok := readCodeUnit(text)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, 6
	}
	second, _ := readCodeUnit(text[6:])
	if character = utf16.DecodeRune(first, second); character == utf8.RuneError {
		return 0, 0
	}
	return character, 12
}

func readCodeUnit(text []byte) (rune, bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return 0, false
	}
	return rune(unit[0])<<8 | rune(unit[1]), true
}

func appendCharacter(dst []byte, character rune) []byte {
	if character >= ' ' && character != '"' && character != '\\' {
		return utf8.AppendRune(dst, character)
	}
	if short := strings.IndexByte("\"\\\b\f\n\r\t", byte(character)); short >= 0 {
		return append(dst, '\\', `"\bfnrt`[short])
	}
	return hex.AppendEncode(append(dst, `\u00`...), []byte{byte(character)})
}
