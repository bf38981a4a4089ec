package value

import (
	"bytes"
	"math"
	"strconv"
)

// MaxNumberLength is the longest text a number may have.
const MaxNumberLength = 1000

// appendNumber appends the canonical form of a valid JSON number. It fails if
// the number overflows a float64.
func appendNumber(dst, literal []byte) ([]byte, bool) {
	if !bytes.ContainsAny(literal, ".eE") && string(literal) != "-0" {
		return append(dst, literal...), true
	}
	f, err := strconv.ParseFloat(string(literal), 64)
	if err != nil {
		return dst, false
	}
	return appendFloat(dst, f), true
}

func appendFloat(dst []byte, f float64) []byte {
	if size := math.Abs(f); size == 0 || (size >= 1e-5 && size < 1e16) {
		start := len(dst)
		dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
		if bytes.IndexByte(dst[start:], '.') < 0 {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	// strconv pads the exponent to two digits.
	if end := len(dst); dst[end-3] == '-' && dst[end-2] == '0' {
		dst = append(dst[:end-2], dst[end-1])
	}
	return dst
}

// numberLength returns the length of the JSON number that text starts with, or 0.
// A fraction or exponent without digits is left for the caller to trip over.
func numberLength(text []byte) int {
	is := func(at int, a, b byte) bool { return at < len(text) && (text[at] == a || text[at] == b) }
	digitsEnd := func(at int) int {
		for at < len(text) && text[at]-'0' <= 9 {
			at++
		}
		return at
	}
	start := 0
	if is(0, '-', '-') {
		start++
	}
	end := digitsEnd(start)
	if end == start {
		return 0
	}
	if text[start] == '0' {
		end = start + 1
	}
	if is(end, '.', '.') && digitsEnd(end+1) > end+1 {
		end = digitsEnd(end + 1)
	}
	if exponent := end + 1; is(end, 'e', 'E') {
		if is(exponent, '+', '-') {
			exponent++
		}
		if digitsEnd(exponent) > exponent {
			end = digitsEnd(exponent)
		}
	}
	return end
}
