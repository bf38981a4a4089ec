package document

import (
	"errors"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// fromYAML decodes only into yaml.Node. The library's own conversion follows
// YAML 1.1 in places, ignores later documents and can panic.
func (b *builder) fromYAML(text string) (*Node, error) {
	documents, err := b.yamlDocuments(text)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return &Node{Position: wire.Position{File: b.file, Line: 1, Column: 1}, Scalar: value.Null()}, nil
	case len(documents) > 1:
		return nil, b.secondDocument(documents[1])
	}
	b.meantAsJSON = meantAsJSON(text)
	return b.convert(documents[0].Content[0], 1)
}

func (b *builder) secondDocument(document *yaml.Node) error {
	return invalid(b.position(document), "a second YAML document starts here; the file must hold one")
}

func (b *builder) position(source *yaml.Node) wire.Position {
	return wire.Position{File: b.file, Line: source.Line, Column: source.Column}
}

func (b *builder) convert(source *yaml.Node, depth int) (*Node, error) {
	// An alias is converted and charged anew, so the limits stop a blow-up or a cycle.
	if source.Kind == yaml.AliasNode {
		source = source.Alias
	}
	node, sizeBefore := &Node{Position: b.position(source)}, b.size
	defer func() { node.Size = b.size - sizeBefore }()
	if source.Kind == yaml.ScalarNode {
		// To YAML these are strings, which Rego ranks above every number.
		if b.meantAsJSON && source.Style == 0 && slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, source.Value) {
			return nil, invalid(node.Position, "%v", errNotFinite)
		}
		var err error
		if node.Scalar, err = scalar(source); err != nil {
			return nil, invalid(node.Position, "%v", err)
		}
		return node, b.charge(node.Scalar.Size()+1, depth, node.Position)
	}
	if tag := source.ShortTag(); tag != "!!map" && tag != "!!seq" && tag != "!!set" {
		return nil, invalid(node.Position, "the YAML tag %q is not supported", tag)
	}
	if err := b.charge(2, depth, node.Position); err != nil {
		return nil, err
	}
	children := make([]*Node, len(source.Content))
	for i, child := range source.Content {
		var err error
		if children[i], err = b.convert(child, depth+1); err != nil {
			return nil, err
		}
	}
	if source.Kind == yaml.SequenceNode {
		node.Elements = children
		return node, nil
	}
	node = NewObject(node.Position)
	for i := 0; i < len(children); i += 2 {
		if err := b.addMember(node, children[i], children[i+1]); err != nil {
			return nil, err
		}
	}
	return node, nil
}

var errNotFinite = errors.New("JSON has no infinity or NaN")

var tagKinds = map[string]value.Kind{
	"!!null": value.KindNull, "!!bool": value.KindBool, "!!int": value.KindNumber, "!!float": value.KindNumber,
}

func scalar(source *yaml.Node) (value.Value, error) {
	tag := source.ShortTag()
	switch tagged := source.Style&yaml.TaggedStyle != 0; {
	case source.Style == 0:
		return plainScalar(source.Value)
	case !tagged, tag == "!!str", tag == "!!binary", tag == "!!timestamp":
		return value.String(source.Value), nil
	}
	plain, err := plainScalar(source.Value)
	if err != nil || plain.Kind() != tagKinds[tag] {
		return plain, errors.New("the YAML tag " + strconv.Quote(tag) + " is not supported for this value")
	}
	if number, ok := plain.AsFloat(); ok && tag == "!!float" {
		return value.Float(number), nil
	}
	return plain, nil
}

var (
	integer     = regexp.MustCompile(`^[-+]?(?:0|[1-9][0-9]*|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9]+$`)
	float       = regexp.MustCompile(`^[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?$`)
	notFinite   = regexp.MustCompile(`^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$`)
)

// plainScalar applies the YAML 1.2 core schema, except that 010 is a string.
func plainScalar(text string) (value.Value, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return value.Null(), nil
	case "true", "True", "TRUE":
		return value.Bool(true), nil
	case "false", "False", "FALSE":
		return value.Bool(false), nil
	}
	switch {
	case !strings.ContainsAny(text[:1], "+-.0123456789"), leadingZero.MatchString(text):
	case notFinite.MatchString(text):
		return value.Value{}, errNotFinite
	case integer.MatchString(text):
		if len(text) > value.MaxNumberLength {
			return value.Value{}, value.ErrNumberTooLong
		}
		number, _ := new(big.Int).SetString(text, 0)
		return value.Parse([]byte(number.String()))
	case float.MatchString(text):
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return value.Float(number), nil
		}
	}
	return value.String(text), nil
}
