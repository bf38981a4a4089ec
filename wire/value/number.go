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
