package document

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// The builder finds repeated keys, and says where both are.
var keepRepeats = jsontext.AllowDuplicateNames(true)

func isJSON(text string) bool { return jsontext.Value(text).IsValid(keepRepeats) }

type jsonReader struct {
	*builder
	text    string
	decoder *jsontext.Decoder
	offset  int
	at      wire.Position // of offset
}

func (b *builder) fromJSON(text string) (*Node, error) {
	reader := jsonReader{
		builder: b, text: text, decoder: jsontext.NewDecoder(strings.NewReader(text), keepRepeats),
		at: wire.Position{File: b.file, Line: 1, Column: 1},
	}
	return reader.node(1)
}

// nextPosition returns where the next token starts.
func (r *jsonReader) nextPosition() wire.Position {
	start := len(r.text) - len(strings.TrimLeft(r.text[r.decoder.InputOffset():], " \t\n,:"))
	for _, character := range r.text[r.offset:start] {
		if r.at.Column++; character == '\n' {
			r.at.Line, r.at.Column = r.at.Line+1, 1
		}
	}
	r.offset = start
	return r.at
}

func (r *jsonReader) node(depth int) (*Node, error) {
	node, sizeBefore := &Node{Position: r.nextPosition()}, r.size
	defer func() { node.Size = r.size - sizeBefore }()
	opening := r.decoder.PeekKind()
	if opening != '{' && opening != '[' {
		literal, err := r.decoder.ReadValue()
		if err == nil && opening == '"' {
			node.Scalar, err = value.Parse(literal)
		} else if err == nil {
			// JSON is YAML too, and must mean the same either way.
			node.Scalar, err = plainScalar(string(literal))
		}
		if err != nil {
			return nil, invalid(node.Position, "%v", err)
		}
		return node, r.charge(node.Scalar.Size()+1, depth, node.Position)
	}
	if err := r.charge(2, depth, node.Position); err != nil {
		return nil, err
	}
	if opening == '{' {
		node = NewObject(node.Position)
	}
	// The text is valid, so reading a bracket cannot fail.
	_, _ = r.decoder.ReadToken()
	for next := r.decoder.PeekKind(); next != '}' && next != ']'; next = r.decoder.PeekKind() {
		if err := r.child(node, depth+1); err != nil {
			return nil, err
		}
	}
	_, _ = r.decoder.ReadToken()
	return node, nil
}

func (r *jsonReader) child(parent *Node, depth int) error {
	first, err := r.node(depth)
	if err != nil {
		return err
	}
	if parent.Kind() == value.KindArray {
		parent.Elements = append(parent.Elements, first)
		return nil
	}
	member, err := r.node(depth)
	if err != nil {
		return err
	}
	return r.addMember(parent, first, member)
}
