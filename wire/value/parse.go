package value

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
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
	p.data, p.maxDepth, p.maxBytes = data, maxDepth, maxBytes
	p.out = make([]byte, 0, min(len(data), maxBytes))
	// The decoder reads a bytes.Buffer in place and never writes to it.
	p.source = *bytes.NewBuffer(data)
	p.decoder.Reset(&p.source, repeatsFoundBySorting)

	if err := p.value(1); err != nil {
		return Value{}, err
	}
	if end := p.offset(); len(bytes.TrimLeft(data[end:], " \t\r\n")) > 0 {
		return Value{}, &SyntaxError{"more text follows the value", end}
	}
	return Value{freeze(p.out)}, nil
}

var (
	parsers               = sync.Pool{New: func() any { return new(parser) }}
	repeatsFoundBySorting = jsontext.AllowDuplicateNames(true)
)

// A pooled parser lets go of work space above this size.
const maxPooledBytes = 1 << 16

type parser struct {
	decoder            jsontext.Decoder
	source             bytes.Buffer
	data, out, scratch []byte
	members            []member // of every object still open
	maxDepth, maxBytes int
}

// member is an object member already written to out[start:end].
type member struct {
	name       []byte
	start, end int
	offset     int // of the name in the input
}

func (p *parser) release() {
	p.source = bytes.Buffer{}
	p.decoder.Reset(&p.source)
	p.data, p.out = nil, nil
	if cap(p.scratch) > maxPooledBytes || cap(p.members) > maxPooledBytes/64 {
		p.scratch, p.members = nil, nil
	}
	clear(p.members)
	p.members = p.members[:0]
	parsers.Put(p)
}

func (p *parser) offset() int { return int(p.decoder.InputOffset()) }

func (p *parser) value(depth int) error {
	var err error
	switch kind := p.decoder.PeekKind(); {
	case kind != '{' && kind != '[':
		_, err = p.scalar()
	case depth > p.maxDepth:
		err = ErrTooDeep
	case kind == '{':
		err = p.object(depth)
	default:
		err = p.array(depth)
	}
	if err == nil && len(p.out) > p.maxBytes {
		return ErrTooLarge
	}
	return err
}

// scalar writes the next literal and returns it as it was spelt.
func (p *parser) scalar() ([]byte, error) {
	literal, err := p.decoder.ReadValue()
	if err != nil {
		return nil, p.malformed(err)
	}
	switch literal.Kind() {
	case '"':
		if hasOnlyShortEscapes(literal) {
			p.out = append(p.out, literal...)
		} else {
			p.scratch, _ = jsontext.AppendUnquote(p.scratch[:0], literal)
			p.out, _ = jsontext.AppendQuote(p.out, p.scratch)
		}
	case '0':
		if len(literal) > MaxNumberLength {
			return nil, ErrNumberTooLong
		}
		var fits bool
		if p.out, fits = appendNumber(p.out, literal); !fits {
			return nil, &SyntaxError{"a number is out of range", p.offset() - len(literal)}
		}
	default:
		p.out = append(p.out, literal...)
	}
	return p.data[p.offset()-len(literal) : p.offset()], nil
}

// hasOnlyShortEscapes reports whether a valid string literal is canonical as it is.
func hasOnlyShortEscapes(literal []byte) bool {
	for {
		at := bytes.IndexByte(literal, '\\')
		if at < 0 {
			return true
		}
		if escape := literal[at+1]; escape == 'u' || escape == '/' {
			return false
		}
		literal = literal[at+2:]
	}
}

func (p *parser) bracket(bracket byte) error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return p.malformed(err)
	}
	p.out = append(p.out, bracket)
	return nil
}

func (p *parser) array(depth int) error {
	if err := p.bracket('['); err != nil {
		return err
	}
	for first := true; p.decoder.PeekKind() != ']'; first = false {
		if !first {
			p.out = append(p.out, ',')
		}
		if err := p.value(depth + 1); err != nil {
			return err
		}
	}
	return p.bracket(']')
}

func (p *parser) object(depth int) error {
	if err := p.bracket('{'); err != nil {
		return err
	}
	base := len(p.members)
	for p.decoder.PeekKind() != '}' {
		if len(p.members) > base {
			p.out = append(p.out, ',')
		}
		if err := p.member(depth); err != nil {
			return err
		}
	}
	if err := p.sort(p.members[base:]); err != nil {
		return err
	}
	clear(p.members[base:])
	p.members = p.members[:base]
	return p.bracket('}')
}

func (p *parser) member(depth int) error {
	start := len(p.out)
	literal, err := p.scalar()
	if err != nil {
		return err
	}
	name, offset := literal[1:len(literal)-1], p.offset()-len(literal)
	if bytes.IndexByte(name, '\\') >= 0 {
		name, _ = jsontext.AppendUnquote(nil, literal)
	}
	p.out = append(p.out, ':')
	if err := p.value(depth + 1); err != nil {
		return err
	}
	p.members = append(p.members, member{name, start, len(p.out), offset})
	return nil
}

// sort puts the members just written into name order.
func (p *parser) sort(members []member) error {
	if len(members) < 2 {
		return nil
	}
	byName := func(a, b member) int { return bytes.Compare(a.name, b.name) }
	if start := members[0].start; !slices.IsSortedFunc(members, byName) {
		slices.SortFunc(members, byName)
		p.scratch = append(p.scratch[:0], p.out[start:]...)
		p.out = p.out[:start]
		for i, m := range members {
			if i > 0 {
				p.out = append(p.out, ',')
			}
			p.out = append(p.out, p.scratch[m.start-start:m.end-start]...)
		}
	}
	for i := 1; i < len(members); i++ {
		if a, b := members[i-1], members[i]; byName(a, b) == 0 {
			return &SyntaxError{"an object has a duplicate key", max(a.offset, b.offset)}
		}
	}
	return nil
}

// malformed rewords the decoder's error, which quotes the input.
func (p *parser) malformed(err error) error {
	offset := p.offset()
	if syntactic, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = int(syntactic.ByteOffset)
	}
	switch rest := p.data[min(offset, len(p.data)):]; {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &SyntaxError{"the text ends too early", offset}
	case bytes.HasPrefix(rest, []byte(`\`)):
		return &SyntaxError{"an invalid escape or a lone surrogate", offset}
	case len(rest) > 0 && rest[0] >= 0x80:
		return &SyntaxError{"invalid UTF-8 or an unexpected character", offset}
	}
	return &SyntaxError{"an unexpected character", offset}
}
