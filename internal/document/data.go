package document

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

// aliasAllowance is how many bytes a data file's aliases may add to it.
const aliasAllowance = 8 << 20

// JSONData reads a data file, from Text, into what encoding/json gives, with
// json.Number. It refuses a repeated key, of which OPA would drop one value in
// silence. Its error is a *wire.Error.
func JSONData(name, text string) (data any, err error) {
	if err := (&builder{file: name}).checkJSON(text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&data)
	return data, err
}

// YAMLData is JSONData for YAML. It reads scalars and merge keys as OPA does,
// but in linear time, and refuses a second document.
func YAMLData(name, text string) (any, error) {
	if isJSON(text) {
		return JSONData(name, text)
	}
	b := builder{file: name, maxBytes: 4*len(text) + aliasAllowance}
	documents, err := b.yamlDocuments(text)
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	if len(documents) > 2 || len(documents) == 2 && documents[1].Content[0].ShortTag() != "!!null" {
		return nil, b.secondDocument(documents[1])
	}
	return b.data(documents[0].Content[0], 1)
}

func (b *builder) data(source *yaml.Node, depth int) (any, error) {
	if source.Kind == yaml.AliasNode {
		source = source.Alias
	}
	if err := b.charge(len(source.Value)+3, depth, b.position(source)); err != nil {
		return nil, err
	}
	switch source.Kind {
	case yaml.ScalarNode:
		return b.dataScalar(source)
	case yaml.MappingNode:
		return b.dataObject(source, depth)
	}
	elements := make([]any, len(source.Content))
	for i, element := range source.Content {
		var err error
		if elements[i], err = b.data(element, depth+1); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

func (b *builder) dataScalar(source *yaml.Node) (scalar any, err error) {
	if tag := source.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return source.Value, nil
	}
	if err := source.Decode(&scalar); err != nil {
		return nil, invalid(b.position(source), "%v", err)
	}
	switch scalar.(type) {
	case nil, bool, string:
		return scalar, nil
	}
	number, err := json.Marshal(scalar)
	if err != nil {
		return nil, invalid(b.position(source), "%v", errNotFinite)
	}
	return json.Number(number), nil
}

func (b *builder) dataObject(source *yaml.Node, depth int) (any, error) {
	object := make(map[string]any, len(source.Content)/2)
	var merged []any
	for i := 0; i < len(source.Content); i += 2 {
		key := source.Content[i]
		member, err := b.data(source.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if several, isList := member.([]any); key.ShortTag() == "!!merge" && isList {
			merged = append(merged, several...)
		} else if key.ShortTag() == "!!merge" {
			merged = append(merged, member)
		} else if err := b.addData(object, key, member, depth); err != nil {
			return nil, err
		}
	}
	for _, defaults := range merged {
		members, isObject := defaults.(map[string]any)
		if !isObject {
			return nil, invalid(b.position(source), "<< takes a mapping or a list of mappings")
		}
		for name, member := range members {
			if _, taken := object[name]; !taken {
				object[name] = member
			}
		}
	}
	return object, nil
}

func (b *builder) addData(object map[string]any, key *yaml.Node, member any, depth int) error {
	scalar, err := b.data(key, depth+1)
	switch scalar.(type) {
	case string, json.Number, bool:
	default:
		return cmp.Or(err, invalid(b.position(key), "a key must be a string, a number or a boolean"))
	}
	name := fmt.Sprint(scalar)
	if _, taken := object[name]; taken {
		return invalid(b.position(key), "the key %q is repeated", name)
	}
	object[name] = member
	return nil
}
