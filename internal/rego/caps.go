package rego

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regexbuiltins/regex"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Running out of memory or stack kills the host, and a timeout is only noticed
// between calls. So no single call may turn a small argument into more than this.
const (
	maxBuiltBytes    = 256 << 20
	maxBuiltElements = 1 << 20
	maxDigits        = 4096
	maxValueDepth    = value.MaxDepth
	// Escaping can make a text six times as long.
	maxEncodedBytes = 64 << 20
	// These bound calls that only rearrange what they were given.
	maxPieces         = 1 << 22
	maxJoinedElements = 1 << 24
	// OPA finds an array's element for a patch by counting up to it.
	maxPatchSteps = 1 << 30
)

// A capCheck reports whether a call stays within its cap. Arguments of the wrong
// type pass, for the built-in to refuse.
type capCheck struct {
	fits  func(args []*ast.Term) bool
	limit string
}

var (
	textLimit    = fmt.Sprintf("%d MiB of text", maxBuiltBytes>>20)
	countLimit   = fmt.Sprintf("%d elements", maxBuiltElements)
	digitsLimit  = fmt.Sprintf("%d digits", maxDigits)
	depthLimit   = fmt.Sprintf("%d levels", maxValueDepth)
	piecesLimit  = fmt.Sprintf("%d elements", maxPieces)
	joinedLimit  = fmt.Sprintf("%d elements", maxJoinedElements)
	encodedLimit = fmt.Sprintf("%d MiB of text or %s", maxEncodedBytes>>20, depthLimit)
	patchLimit   = fmt.Sprintf("%s, or %d for its operations times its longest array", depthLimit, maxPatchSteps)
	patternLimit = fmt.Sprintf("%d KiB of pattern, or a program to match", regex.MaxPatternBytes>>10)

	encodingCap = capCheck{func(a []*ast.Term) bool { return encodable(a[0], 0) }, encodedLimit}
	patternCap  = capCheck{func(a []*ast.Term) bool { return len(text(a[0])) <= regex.MaxPatternBytes }, patternLimit}
	pointersCap = capCheck{func(a []*ast.Term) bool { return pointersFit(a[1]) }, depthLimit}
)

var argumentCaps = map[string]capCheck{
	"numbers.range":      {func(a []*ast.Term) bool { return rangeFits(a[0], a[1], ast.InternedTerm(1)) }, countLimit},
	"numbers.range_step": {func(a []*ast.Term) bool { return rangeFits(a[0], a[1], a[2]) }, countLimit},
	"bits.lsh":           {shiftFits, digitsLimit},
	"mul":                {operandsFit, digitsLimit},
	"div":                {operandsFit, digitsLimit},
	"product":            {func(a []*ast.Term) bool { return productFits(a[0]) }, digitsLimit},
	"units.parse":        {amountFits, digitsLimit},
	"units.parse_bytes":  {amountFits, digitsLimit},

	"array.concat":              {func(a []*ast.Term) bool { return length(a[0])+length(a[1]) <= maxJoinedElements }, joinedLimit},
	"array.flatten":             {flattenFits, joinedLimit},
	"split":                     {piecesFit, piecesLimit},
	"strings.split_n":           {piecesFit, piecesLimit},
	"indexof_n":                 {indexesFit, piecesLimit},
	"net.cidr_expand":           {cidrFits, countLimit},
	"net.cidr_contains_matches": {func(a []*ast.Term) bool { return length(a[0])*length(a[1]) <= maxPieces }, fmt.Sprintf("%d pairs", maxPieces)},
	"graph.reachable_paths":     {pathsFit, countLimit},

	"concat":                   {concatFits, textLimit},
	"replace":                  {func(a []*ast.Term) bool { return replacedSize(a[0], a[1], a[2]) <= maxBuiltBytes }, textLimit},
	"strings.replace_n":        {replaceAllFits, textLimit},
	"sprintf":                  {sprintfFits, textLimit},
	"urlquery.encode_object":   {queryStringFits, encodedLimit},
	"internal.template_string": encodingCap,
	"base64.encode":            encodingCap,
	"base64url.encode":         encodingCap,
	"base64url.encode_no_pad":  encodingCap,
	"hex.encode":               encodingCap,
	"urlquery.encode":          encodingCap,
	"glob.quote_meta":          encodingCap,
	"strings.render_template":  {templateFits, templateLimit},

	"json.marshal":              encodingCap,
	"json.marshal_with_options": {indentedFits, encodedLimit},
	"json.unmarshal":            {func(a []*ast.Term) bool { return jsonFits(text(a[0])) }, jsonLimit},
	"json.filter":               pointersCap,
	"json.remove":               pointersCap,
	"json.patch":                {patchFits, patchLimit},
	"json.match_schema":         {func(a []*ast.Term) bool { return validationFits(a[0]) && schemaFits(a[1]) }, schemaLimit},
	"json.verify_schema":        {func(a []*ast.Term) bool { return validationFits(a[0]) }, schemaLimit},
	"yaml.marshal":              {func(a []*ast.Term) bool { return measure(a[0], 2, maxEncodedBytes).fitsYAML() }, yamlLimit},
	"yaml.unmarshal":            {yamlFits, yamlLimit},
	"yaml.is_valid":             {yamlFits, yamlLimit},
	"io.jwt.decode":             {tokenFits, jsonLimit},
	"io.jwt.decode_verify":      {tokenFits, jsonLimit},
	"io.jwt.encode_sign":        {func(a []*ast.Term) bool { return encodable(ast.ArrayTerm(a[:3]...), 0) }, encodedLimit},
	"providers.aws.sign_req":    encodingCap,
	"rego.parse_module":         {moduleFits, moduleLimit},

	"graphql.parse":            graphQLCap(maxQueryTokens, maxSchemaTokens),
	"graphql.parse_and_verify": graphQLCap(maxQueryTokens, maxSchemaTokens),
	"graphql.is_valid":         graphQLCap(maxQueryTokens, maxSchemaTokens),
	"graphql.parse_query":      graphQLCap(maxQueryTokens),
	"graphql.parse_schema":     graphQLCap(maxSchemaTokens),
	"graphql.schema_is_valid":  graphQLCap(maxSchemaTokens),

	"glob.match":           patternCap,
	"regex.is_valid":       patternCap,
	"regex.template_match": patternCap,
	"regex.globs_match":    {func(a []*ast.Term) bool { return len(text(a[0]))+len(text(a[1])) <= 1024 }, "1 KiB of patterns"},
}

// resultCaps check what a call made cheaply but others would choke on.
var resultCaps = map[string]struct {
	fits  func(args []*ast.Term, result *ast.Term) bool
	limit string
}{
	"to_number":  {func(_ []*ast.Term, result *ast.Term) bool { return digits(result) <= maxDigits }, digitsLimit},
	"json.patch": {func(a []*ast.Term, result *ast.Term) bool { return !copies(a[1]) || encodable(result, 0) }, encodedLimit},
}

func isCapped(name string) bool {
	return argumentCaps[name].fits != nil || resultCaps[name].fits != nil
}

// capped puts a built-in's caps around its function.
func capped(name string, function topdown.BuiltinFunc) topdown.BuiltinFunc {
	before, after := argumentCaps[name], resultCaps[name]
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		if before.fits != nil && !before.fits(operands) {
			return capBreach(name, before.limit, bctx)
		}
		if after.fits == nil {
			return function(bctx, operands, iter)
		}
		return function(bctx, operands, func(result *ast.Term) error {
			if !after.fits(operands, result) {
				return capBreach(name, after.limit, bctx)
			}
			return iter(result)
		})
	}
}

// capBreach halts the evaluation even when built-in errors are not strict.
func capBreach(name, limit string, bctx topdown.BuiltinContext) error {
	return topdown.Halt{Err: fault.At(wire.PolicyInvocationFailed, regolib.Position(bctx.Location),
		"%s would go past its cap of %s", name, limit)}
}

func flattenFits(args []*ast.Term) bool {
	total := 0
	eachElement(args[0], func(element *ast.Term) { total += length(element) })
	return total <= maxJoinedElements
}

func piecesFit(args []*ast.Term) bool {
	return len(text(args[0])) < maxPieces || strings.Count(text(args[0]), text(args[1])) < maxPieces
}

// Matches can overlap, so only the first byte of what is sought bounds their number.
func indexesFit(args []*ast.Term) bool {
	subject, sought := text(args[0]), text(args[1])
	return len(subject) < maxPieces || sought == "" || strings.Count(subject, sought[:1]) < maxPieces
}

func cidrFits(args []*ast.Term) bool {
	address, bits, _ := strings.Cut(text(args[0]), "/")
	parsed, addressErr := netip.ParseAddr(address)
	prefixBits, bitsErr := strconv.Atoi(bits)
	return addressErr != nil || bitsErr != nil || parsed.BitLen()-prefixBits <= 20
}

func concatFits(args []*ast.Term) bool {
	total := 0
	eachElement(args[1], func(element *ast.Term) { total += len(text(args[0])) + len(text(element)) })
	return total <= maxBuiltBytes
}

func replacedSize(subject, old, replacement *ast.Term) int {
	size, growth := len(text(subject)), len(text(replacement))
	if size+(size+1)*growth <= maxBuiltBytes {
		return size
	}
	return size + strings.Count(text(subject), text(old))*growth
}

func replaceAllFits(args []*ast.Term) bool {
	patterns, ok := args[0].Value.(ast.Object)
	return !ok || !patterns.Until(func(old, replacement *ast.Term) bool {
		return replacedSize(args[1], old, replacement) > maxBuiltBytes
	})
}

// fmt accepts widths up to a million, and an index lets each verb repeat an argument.
var growingVerb = regexp.MustCompile(`%[-+# 0-9.]*(?:[0-9]{3}|[*\[])`)

func sprintfFits(args []*ast.Term) bool {
	format, size := text(args[0]), measure(args[1], 0, maxBuiltBytes).bytes
	if (strings.Count(format, "%")+1)*(size+1e6) <= maxBuiltBytes {
		return true
	}
	return size+len(growingVerb.FindAllStringIndex(format, 1024))*(size+1e6) <= maxBuiltBytes
}

// A query string repeats a name for each of its values.
func queryStringFits(args []*ast.Term) bool {
	names := 0
	if object, ok := args[0].Value.(ast.Object); ok {
		object.Foreach(func(name, values *ast.Term) { names += len(text(name)) * length(values) })
	}
	return names <= maxEncodedBytes && encodable(args[0], 0)
}

func indentedFits(args []*ast.Term) bool {
	indent := 1
	if options, ok := args[1].Value.(ast.Object); ok {
		options.Foreach(func(_, option *ast.Term) { indent += len(text(option)) })
	}
	return encodable(args[0], indent)
}

// pointersFit bounds JSON pointers, for each step of which OPA recurses.
func pointersFit(pointers *ast.Term) bool {
	return !anyChild(pointers.Value, func(pointer *ast.Term) bool { return pointerSteps(pointer) > maxValueDepth })
}

func pointerSteps(pointer *ast.Term) int {
	if pointer == nil {
		return 0
	}
	return max(length(pointer), strings.Count(text(pointer), "/"))
}

// A move or a copy can deepen a value by the length of its path.
func patchFits(args []*ast.Term) bool {
	const alwaysCheap = 64
	if count := length(args[1]); count > alwaysCheap && count*measure(args[0], 0, maxBuiltBytes).longestArray > maxPatchSteps {
		return false
	}
	deepening := 0
	return !anyChild(args[1].Value, func(operation *ast.Term) bool {
		to, from := pointerSteps(operation.Get(ast.InternedTerm("path"))), pointerSteps(operation.Get(ast.InternedTerm("from")))
		if operation.Get(ast.InternedTerm("from")) != nil {
			deepening += max(0, to-from)
		}
		return max(to, from, deepening) > maxValueDepth
	})
}

func copies(patch *ast.Term) bool {
	return anyChild(patch.Value, func(operation *ast.Term) bool {
		return ast.InternedTerm("copy").Equal(operation.Get(ast.InternedTerm("op")))
	})
}
