package value

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode"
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
		if len(p.out)+at-unwritten > p.maxBytes {
			return false, ErrTooLarge
		}
		p.out = append(p.out, data[unwritten:at]...)
		if unwritten = p.respell(at); unwritten == at {
			return false, &SyntaxError{"an invalid escape or a lone surrogate", at}
		}
		at = unwritten
	}
}

// respell writes the run of `\uXXXX` and `\/` escapes from at on, and returns its
// end. Encoders that write only ASCII turn most of the world's text into such runs.
func (p *parser) respell(at int) int {
	rest, out := p.data[at:], p.out
	for len(out) <= p.maxBytes {
		character, length := codeUnit(rest), 6
		switch {
		case character >= 0 && !utf16.IsSurrogate(character):
		case len(rest) >= 2 && string(rest[:2]) == `\/`:
			character, length = '/', 2
		case character < 0:
			length = 0
		default:
			if character, length = utf16.DecodeRune(character, codeUnit(rest[6:])), 12; character == utf8.RuneError {
				length = 0
			}
		}
		if length == 0 {
			break
		}
		if rest = rest[length:]; character >= 0x800 && character <= 0xffff {
			out = append(out, 0xe0|byte(character>>12), 0x80|byte(character>>6)&0x3f, 0x80|byte(character)&0x3f)
		} else {
			out = appendCharacter(out, character)
		}
	}
	p.out = out
	return len(p.data) - len(rest)
}

var hexDigits = func() (digits [256]rune) {
	for character := range digits {
		digits[character] = rune(strings.IndexRune("0123456789abcdef", unicode.ToLower(rune(character))))
	}
	return digits
}()

// codeUnit reads `\uXXXX`. It is negative for anything else.
func codeUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	return hexDigits[text[2]]<<12 | hexDigits[text[3]]<<8 | hexDigits[text[4]]<<4 | hexDigits[text[5]]
}

// These characters are written as a backslash and the letter at the same place.
const shortEscaped, shortEscapes = "\n\"\\\t\r\b\f", `n"\trbf`

func appendCharacter(dst []byte, character rune) []byte {
	if character >= ' ' && character != '"' && character != '\\' {
		return utf8.AppendRune(dst, character)
	}
	if short := strings.IndexByte(shortEscaped, byte(character)); short >= 0 {
		return append(dst, '\\', shortEscapes[short])
	}
	return hex.AppendEncode(append(dst, `\u00`...), []byte{byte(character)})
}

// unquote returns the content of a canonical string, which needs no checking.
func unquote(quoted string) string {
	rest := quoted[1 : len(quoted)-1]
	escape := strings.IndexByte(rest, '\\')
	if escape < 0 {
		return rest
	}
	content := make([]byte, 0, len(rest))
	for ; escape >= 0; escape = strings.IndexByte(rest, '\\') {
		content, rest = append(content, rest[:escape]...), rest[escape:]
		if short := strings.IndexByte(shortEscapes, rest[1]); short >= 0 {
			content, rest = append(content, shortEscaped[short]), rest[2:]
		} else {
			content, rest = append(content, byte(hexDigits[rest[4]]<<4|hexDigits[rest[5]])), rest[6:]
		}
	}
	return freeze(append(content, rest...))
}
