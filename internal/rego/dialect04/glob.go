package dialect04

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

var globTokens = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)\\.|\[[!^]?\]?[^]]*\]?|\*+|.`) })

const maxDelimiterBytes = 64

// globMatch reads a glob as Rust does: ** crosses delimiters only as a whole part, and **/ can stand for nothing.
func globMatch(original, regexMatch topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, args operands, iter yield) error {
		_, isPattern := args[0].Value.(ast.String)
		_, isText := args[2].Value.(ast.String)
		delimiters, isValid := delimitersIn(args[1])
		if !isPattern || !isText || !isValid {
			return original(bctx, args, iter)
		}
		if len(delimiters) > maxDelimiterBytes {
			return refuse(bctx, "glob.match has too many delimiters")
		}
		return regexMatch(bctx, operands{ast.StringTerm(globAsRegex(textOf(args[0]), delimiters)), args[2]}, iter)
	}
}

func delimitersIn(given *ast.Term) (delimiters string, isValid bool) {
	list, isList := given.Value.(*ast.Array)
	if !isList {
		return "", given.Value == ast.Null{}
	} else if list.Len() == 0 {
		return ".", true
	}
	var all strings.Builder
	for i := range list.Len() {
		delimiter := textOf(list.Elem(i))
		if utf8.RuneCountInString(delimiter) != 1 {
			return "", false
		}
		// Regorus passes over a colon.
		if delimiter != ":" {
			all.WriteString(delimiter)
		}
	}
	return all.String(), true
}

// globAsRegex gives a pattern that does not compile for a bracket or a brace that is not closed.
func globAsRegex(glob, delimiters string) string {
	inClass, one := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`), "."
	if delimiters != "" {
		one = "[^" + strings.ReplaceAll(inClass.Replace(delimiters), "-", `\-`) + "]"
	}
	tokens, braces := globTokens().FindAllString(glob, -1), 0
	isEdge := func(i int) bool { return i < 0 || i == len(tokens) || strings.Contains(delimiters, tokens[i]) }
	// In a choice, ** needs a delimiter on one side at least.
	isPart := func(i int) bool {
		starts, ends := isEdge(i-1), isEdge(i+1)
		return starts && ends || braces > 0 && (starts && (tokens[i+1] == "," || tokens[i+1] == "}") || ends && (tokens[i-1] == "," || tokens[i-1] == "{"))
	}
	pattern := []string{"(?s)^"}
	for i := 0; i < len(tokens); i++ {
		part := regexp.QuoteMeta(tokens[i])
		switch token := tokens[i]; {
		case token == "**" && isPart(i):
			if part = ".*"; i+1 < len(tokens) && tokens[i+1] == "/" {
				part, i = "(?:.*/)?", i+1
			}
		case token[0] == '*':
			part = one + "*"
		case token == "?":
			part = one
		case token[0] == '[' && (!strings.HasSuffix(token, "]") || slices.Contains([]string{"[]", "[!]", "[^]"}, token)):
			part = "("
		case token[0] == '[' && strings.ContainsAny(token[1:2], "!^"):
			part = "[^" + inClass.Replace(token[2:len(token)-1]) + "]"
		case token[0] == '[':
			part = "[" + inClass.Replace(token[1:len(token)-1]) + "]"
		case token[0] == '\\' && len(token) > 1:
			part = regexp.QuoteMeta(token[1:])
		case token == "{":
			part, braces = "(?:", braces+1
		case token == "}" && braces > 0:
			part, braces = ")", braces-1
		case token == "," && braces > 0:
			part = "|"
		}
		pattern = append(pattern, part)
	}
	return strings.Join(pattern, "") + "$"
}
