package value

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// quoted writes the string that starts at the next byte.
func (p *parser) quoted() error {
	data, start := p.data, p.at
	unwritten := start
	for at := start + 1; ; {
		var isUTF8 bool
		if at, isUTF8 = canonicalEnd(data, at); !isUTF8 {
			return &SyntaxError{"a string has invalid UTF-8", start}
		}
		if at < len(data) && data[at] == '"' {
			if len(p.out)+at-unwritten > p.maxBytes {
				return ErrTooLarge
			}
			p.out, p.at = append(p.out, data[unwritten:at+1]...), at+1
			return nil
		}
		if at+1 >= len(data) || data[at] != '\\' {
			p.at = at
			return p.unexpected()
		}
		if len(p.out)+at-unwritten > p.maxBytes {
			return ErrTooLarge
		}
		p.out = append(p.out, data[unwritten:at]...)
		if unwritten = p.respell(at); unwritten == at {
			return &SyntaxError{"an invalid escape or a lone surrogate", at}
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
