package rego

import (
	"encoding/base64"
	"fmt"
	"strings"
	"text/template/parse"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/open-policy-agent/opa/v1/ast"
	graphql "github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
	"go.yaml.in/yaml/v3"
)

// These caps read a text before a built-in parses it. Malformed text passes, for
// the built-in to refuse.
const (
	maxYAMLBytes  = 2 << 20
	maxYAMLValues = 1 << 18
	// The YAML library compares each key of a mapping with every other.
	maxYAMLKeys = 1 << 14
	// Validating a GraphQL query compares its fields in pairs.
	maxQueryTokens  = 1 << 12
	maxSchemaTokens = 1 << 18
	maxProgramBytes = 64 << 10
)

var (
	jsonLimit     = fmt.Sprintf("%s, %s, %s in a number or %d keys with one hash", piecesLimit, depthLimit, digitsLimit, maxEqualHashes)
	yamlLimit     = fmt.Sprintf("%d MiB of YAML to read, %d keys in a mapping, or with aliases expanded %d values, %s", maxYAMLBytes>>20, maxYAMLKeys, maxYAMLValues, encodedLimit)
	moduleLimit   = fmt.Sprintf("%d KiB of Rego, nested as a policy may be", maxProgramBytes>>10)
	templateLimit = fmt.Sprintf("%d KiB of template, %d rounds of its loops, and no template that calls itself", maxProgramBytes>>10, maxJoinedElements)
)

func jsonFits(document string) bool {
	decoder := jsontext.NewDecoder(strings.NewReader(document), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var hashes, starts []int // of the keys of the open objects
	for values := 0; values <= maxPieces; {
		container, read := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		if err != nil {
			return true
		}
		switch kind := token.Kind(); {
		case decoder.StackDepth() > maxValueDepth, kind == '0' && spelledDigits(token.String()) > maxDigits:
			return false
		case kind == '{':
			starts, values = append(starts, len(hashes)), values+1
		case kind == '}':
			start := starts[len(starts)-1]
			if len(hashes)-start > alwaysCheapKeys && collide(hashes[start:]) {
				return false
			}
			hashes, starts = hashes[:start], starts[:len(starts)-1]
		case container == '{' && read%2 == 0:
			hashes = append(hashes, ast.String(token.String()).Hash())
		case kind != ']':
			values++
		}
	}
	return false
}

// tokenFits reads the header and payload of a JWT, and of any token inside it.
func tokenFits(args []*ast.Term) bool {
	for token := text(args[0]); strings.Count(token, ".") == 2; {
		for _, part := range strings.Split(token, ".")[:2] {
			decoded, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(part, "=\r\n"))
			if token = string(decoded); !jsonFits(token) {
				return false
			}
		}
		token = strings.Trim(token, `"'`)
	}
	return true
}

func yamlFits(args []*ast.Term) bool {
	return len(text(args[0])) <= maxYAMLBytes && measureYAML(text(args[0])).fitsYAML()
}

func (e extent) fitsYAML() bool {
	return e.bytes <= maxEncodedBytes && e.values <= maxYAMLValues && e.depth <= maxValueDepth && e.keyPairs <= maxYAMLKeys*maxYAMLKeys
}

// measureYAML expands aliases, and stops once past a cap.
func measureYAML(document string) (e extent) {
	var root yaml.Node
	if yaml.Unmarshal([]byte(document), &root) != nil {
		return e
	}
	// The library writes an error for each pair of equal keys that reaches it.
	const repeatedKeyCost = 1 << 11
	var visit func(node *yaml.Node, depth int)
	visit = func(node *yaml.Node, depth int) {
		if !e.fitsYAML() {
			return
		}
		if node.Alias != nil {
			node = node.Alias
		}
		e.bytes, e.values, e.depth = e.bytes+16+len(node.Value), e.values+1, max(e.depth, depth)
		if node.Kind == yaml.MappingNode {
			e.keyPairs += len(node.Content) * len(node.Content) / 4
			seen := map[string]int{}
			for i := 0; i < len(node.Content); i += 2 {
				e.keyPairs += repeatedKeyCost * seen[node.Content[i].Value]
				seen[node.Content[i].Value]++
			}
		}
		for _, child := range node.Content {
			visit(child, depth+1)
		}
	}
	visit(&root, -1)
	return e
}

// graphQLCap allows each argument its number of tokens.
func graphQLCap(maxTokens ...int) capCheck {
	fits := func(args []*ast.Term) bool {
		for i, limit := range maxTokens {
			// A parsed document has some tens of values for each token.
			if !graphQLFits(text(args[i]), limit) || measure(args[i], 0, maxEncodedBytes).values > 16*limit || !encodable(args[i], 0) {
				return false
			}
		}
		return true
	}
	return capCheck{fits, fmt.Sprintf("%d tokens in a query, %d in a schema, or %d levels", maxQueryTokens, maxSchemaTokens, maxNesting)}
}

func graphQLFits(document string, maxTokens int) bool {
	tokens, depth := lexer.New(&graphql.Source{Input: document}), 0
	for count := 0; count <= maxTokens && depth <= maxNesting; count++ {
		token, err := tokens.ReadToken()
		switch {
		case err != nil, token.Kind == lexer.EOF:
			return true
		case token.Kind == lexer.BraceL, token.Kind == lexer.BracketL:
			depth++
		case token.Kind == lexer.BraceR, token.Kind == lexer.BracketR:
			depth--
		}
	}
	return false
}

func moduleFits(args []*ast.Term) bool {
	source := text(args[1])
	if len(source) > maxProgramBytes || checkBrackets("", source) != nil {
		return false
	}
	module, err := ast.ParseModule("", source)
	return err != nil || module == nil || checkNesting(module) == nil
}

// templateFits bounds the loops and the recursion that a template spells out. How
// often it ranges over its variables is not known before it runs.
func templateFits(args []*ast.Term) bool {
	if len(text(args[0])) > maxProgramBytes || !encodable(args[1], 0) {
		return false
	}
	root, trees := parse.New("template"), map[string]*parse.Tree{}
	root.Mode = parse.SkipFuncCheck
	if _, err := root.Parse(text(args[0]), "", "", trees); err != nil {
		return true
	}
	steps := 0
	var fits func(list *parse.ListNode, rounds, depth int) bool
	fits = func(list *parse.ListNode, rounds, depth int) bool {
		if list == nil {
			return true
		}
		if steps += rounds * (1 + len(list.Nodes)); steps > maxJoinedElements || depth > maxNesting {
			return false
		}
		for _, node := range list.Nodes {
			branch, repeats := parse.BranchNode{}, 1
			switch node := node.(type) {
			case *parse.IfNode:
				branch = node.BranchNode
			case *parse.WithNode:
				branch = node.BranchNode
			case *parse.RangeNode:
				branch = node.BranchNode
				if count, ok := node.Pipe.Cmds[0].Args[0].(*parse.NumberNode); ok {
					repeats = int(min(max(count.Int64, 1), maxJoinedElements))
				}
			case *parse.TemplateNode:
				if called := trees[node.Name]; called != nil {
					branch.List = called.Root
				}
			}
			if !fits(branch.List, rounds*repeats, depth+1) || !fits(branch.ElseList, rounds, depth+1) {
				return false
			}
		}
		return true
	}
	return trees["template"] == nil || fits(trees["template"].Root, 1, 0)
}
