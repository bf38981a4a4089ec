package document

import (
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/libacs/libacs/wire/value"
)

// Counts measure a document as a YAML parser meets it. The first three count what an alias stands for.
type Counts struct {
	Depth, Nodes, Events           int
	Aliases, Anchors, AnchorEvents int
}

// Count measures a text, given what Parse made of it.
func Count(text string, root *Node) Counts {
	// A stream and a document each have a start and an end.
	counts := Counts{Events: 4}
	counts.add(root, 1)
	if strings.Contains(text, "&") && !isJSON(Normalize(text)) {
		// It has parsed once already.
		documents, _ := new(builder).yamlDocuments(Normalize(text))
		for _, document := range documents {
			counts.addAnchors(document)
		}
	}
	return counts
}

func (c *Counts) add(node *Node, depth int) {
	c.Nodes, c.Events = c.Nodes+1+len(node.Members), c.Events+1+len(node.Members)
	if node.Kind() == value.KindObject || node.Kind() == value.KindArray {
		c.Depth, c.Events = max(c.Depth, depth), c.Events+1
	}
	for _, children := range [][]*Node{node.Members, node.Elements} {
		for _, child := range children {
			c.add(child, depth+1)
		}
	}
}

// addAnchors returns the number of events in a node as it is written.
func (c *Counts) addAnchors(node *yaml.Node) (events int) {
	if events = 1; node.Kind == yaml.AliasNode {
		c.Aliases++
	} else if node.Kind != yaml.ScalarNode {
		events++
	}
	for _, child := range node.Content {
		events += c.addAnchors(child)
	}
	if node.Anchor != "" {
		c.Anchors, c.AnchorEvents = c.Anchors+1, c.AnchorEvents+events
	}
	return events
}
