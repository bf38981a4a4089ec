// Package words looks at eight bytes of text at a time.
//
// A mark is the high bit of a byte. The first byte of the text is the word's lowest.
package words

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// Size is the number of bytes in a word.
const Size = 8

const (
	// EachByte times a byte repeats it.
	EachByte = 0x0101010101010101
	// Marks has every byte marked.
	Marks = 0x80 * EachByte
)

// At returns the word that starts at an offset.
func At[T string | []byte](text T, at int) uint64 {
	text = text[at : at+Size]
	return uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
		uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
}

// Put writes a word at an offset.
func Put(text []byte, at int, word uint64) { binary.LittleEndian.PutUint64(text[at:], word) }

// Equal marks the bytes that equal an ASCII character.
func Equal(word uint64, character byte) uint64 { return Below(word^(uint64(character)*EachByte), 1) }

// Below marks the bytes that are less than a limit, which is at most 0x80.
func Below(word uint64, limit byte) uint64 {
	return ^((word&^Marks + uint64(0x80-limit)*EachByte) | word) & Marks
}

// Between marks the bytes from one ASCII character to another.
func Between(word uint64, low, high byte) uint64 { return Below(word, high+1) &^ Below(word, low) }

// First returns the place of the first marked byte, or Size if there is none.
func First(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

// Freeze turns a buffer that nothing writes to again into a string, without the
// copy that would double a large snapshot.
func Freeze(buffer []byte) string { return unsafe.String(unsafe.SliceData(buffer), len(buffer)) }
