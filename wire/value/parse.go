package value

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/libacs/libacs/internal/canonical"
)

// MaxDepth is the deepest nesting that Parse accepts.
const MaxDepth = 1024

// Well-formed JSON past a limit is refused with one of these.
var (
	ErrTooDeep       = errors.New("JSON is nested too deeply")
	ErrTooLarge      = errors.New("JSON is too large")
	ErrNumberTooLong = fmt.Errorf("a number is longer than %d characters", MaxNumberLength)
)

// SyntaxError reports malformed JSON. It never quotes the input.
type SyntaxError struct {
	Problem string
	Offset  int
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("malformed JSON at byte %d: %s", e.Offset, e.Problem)
}

// Parse reads exactly one JSON value. It refuses repeated keys, invalid UTF-8,
// lone surrogates and numbers that overflow a float64. It does not keep data.
func Parse(data []byte) (Value, error) {
	return ParseWithin(data, MaxDepth, int(^uint(0)>>1))
}

// MustParse is Parse for text that the program itself wrote. It panics on error.
func MustParse(text string) Value {
	v, err := Parse([]byte(text))
	if err != nil {
		panic(err)
	}
	return v
}

// ParseWithin is Parse that stops as soon as the nesting passes maxDepth or the
// canonical text passes maxBytes.
func ParseWithin(data []byte, maxDepth, maxBytes int) (Value, error) {
	p := parsers.Get().(*parser)
	defer p.release()
	p.data, p.at, p.maxDepth, p.maxBytes = data, 0, maxDepth, maxBytes
	p.out = make([]byte, 0, min(len(data), maxBytes))
	if err := p.value(1); err != nil {
		return Value{}, err
	}
	if p.peek(); p.at < len(data) {
		return Value{}, &SyntaxError{"more text follows the value", p.at}
	}
	return Value{canonical.Freeze(p.out)}, nil
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// A pooled parser lets go of work space above this size.
const maxPooledBytes = 1 << 16

// parser checks and canonicalises in one pass, which is most of what a large
// request costs. Its tests hold it to the answers of jsontext.
type parser struct {
	data, out, scratch []byte
	at                 int
	members            []member // of every object still open
	unescaped          [][]byte // those of their names that have escapes
	maxDepth, maxBytes int
}

// member is an object member already written to out[start:end]. It holds no
// pointer, so that the collector does not scan a wide object's list.
type member struct {
	start, end int
	// The name's quotes are at these offsets of the input. A negative closing
	// is the complement of an index of unescaped.
	opening, closing int
}

func (p *parser) name(m member) []byte {
	if m.closing < 0 {
		return p.unescaped[^m.closing]
	}
	return p.data[m.opening+1 : m.closing]
}

func (p *parser) compare(a, b member) int { return bytes.Compare(p.name(a), p.name(b)) }

func (p *parser) release() {
	p.data, p.out, p.unescaped = nil, nil, nil
	if cap(p.scratch) > maxPooledBytes || cap(p.members) > maxPooledBytes/64 {
		p.scratch, p.members = nil, nil
	}
	p.members = p.members[:0]
	parsers.Put(p)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.data); p.at++ {
		if next := p.data[p.at]; next > ' ' || next != ' ' && next != '\n' && next != '\t' && next != '\r' {
			return next
		}
	}
	return 0
}

// take copies the next byte if it is the wanted one.
func (p *parser) take(wanted byte) bool {
	if p.peek() != wanted {
		return false
	}
	p.out, p.at = append(p.out, wanted), p.at+1
	return true
}

func (p *parser) unexpected() error {
	if p.at >= len(p.data) {
		return &SyntaxError{"the text ends too early", len(p.data)}
	}
	return &SyntaxError{"an unexpected character", p.at}
}

func (p *parser) value(depth int) (err error) {
	switch next := p.peek(); {
	case next == '"':
		err = p.quoted()
	case next != '{' && next != '[':
		err = p.literal()
	case depth > p.maxDepth:
		err = ErrTooDeep
	case next == '{':
		err = p.object(depth)
	default:
		err = p.array(depth)
	}
	if err == nil && len(p.out) > p.maxBytes {
		return ErrTooLarge
	}
	return err
}

func (p *parser) literal() error {
	rest := p.data[p.at:]
	if length := numberLength(rest); length > MaxNumberLength {
		return ErrNumberTooLong
	} else if length > 0 {
		var fits bool
		if p.out, fits = appendNumber(p.out, rest[:length]); !fits {
			return &SyntaxError{"a number is out of range", p.at}
		}
		p.at += length
		return nil
	}
	for _, word := range [...]string{"true", "false", "null"} {
		if len(rest) >= len(word) && string(rest[:len(word)]) == word {
			p.out, p.at = append(p.out, word...), p.at+len(word)
			return nil
		}
	}
	return p.unexpected()
}

func (p *parser) array(depth int) error {
	p.take('[')
	for first := true; !p.take(']'); first = false {
		if !first && !p.take(',') {
			return p.unexpected()
		}
		if err := p.value(depth + 1); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) object(depth int) error {
	p.take('{')
	base, unescaped := len(p.members), len(p.unescaped)
	for !p.take('}') {
		if len(p.members) > base && !p.take(',') {
			return p.unexpected()
		}
		if err := p.member(depth); err != nil {
			return err
		}
	}
	err := p.sort(p.members[base:])
	p.members, p.unescaped = p.members[:base], p.unescaped[:unescaped]
	return err
}

func (p *parser) member(depth int) error {
	if p.peek() != '"' {
		return p.unexpected()
	}
	m := member{start: len(p.out), opening: p.at}
	if err := p.quoted(); err != nil {
		return err
	}
	m.closing = p.at - 1
	if bytes.IndexByte(p.name(m), '\\') >= 0 {
		m.closing = ^len(p.unescaped)
		p.unescaped = append(p.unescaped, []byte(canonical.Unquote(string(p.out[m.start:]))))
	}
	if !p.take(':') {
		return p.unexpected()
	}
	if err := p.value(depth + 1); err != nil {
		return err
	}
	if len(p.members) == cap(p.members) {
		// Left to append, a long list grows by quarters and is copied five times over.
		p.members = slices.Grow(p.members, len(p.members))
	}
	m.end = len(p.out)
	p.members = append(p.members, m)
	return nil
}

// sort puts the members just written into name order.
func (p *parser) sort(members []member) error {
	ascending := true
	for i := 1; i < len(members) && ascending; i++ {
		ascending = p.compare(members[i-1], members[i]) < 0
	}
	if ascending {
		return nil
	}
	start, end := members[0].start, members[len(members)-1].end
	slices.SortFunc(members, p.compare)
	largest := 0
	for i := 1; i < len(members); i++ {
		if a, b := members[i-1], members[i]; p.compare(a, b) == 0 {
			return &SyntaxError{"an object has a duplicate key", max(a.opening, b.opening)}
		} else if b.end-b.start > members[largest].end-members[largest].start {
			largest = i
		}
	}
	// The largest member moves in place, so a long conversation needs no second buffer.
	kept := p.out[members[largest].start:members[largest].end]
	others := slices.Grow(p.scratch[:0], end-start-len(kept))
	for _, m := range members[:largest] {
		others = append(append(others, p.out[m.start:m.end]...), ',')
	}
	before := len(others)
	for _, m := range members[largest+1:] {
		others = append(append(others, ','), p.out[m.start:m.end]...)
	}
	copy(p.out[start+before:], kept)
	copy(p.out[start:], others[:before])
	copy(p.out[start+before+len(kept):], others[before:])
	p.scratch = others
	return nil
}
