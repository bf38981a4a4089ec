package validate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/internal/rego/lint"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	manifestName   = "manifest"
	maxModules     = 64
	maxModuleBytes = 1 << 20 // in total
	notUnicode     = "has a lone surrogate, or bytes that are not UTF-8"
)

var stageCodes = map[string]string{
	"parse": "manifest_parse_error", "root": "manifest_root_invalid", "schema": "manifest_schema_error",
	"semantic": "manifest_semantic_error", "limit": "manifest_resource_limit",
}

// Texts checks {manifest, rego}. It reads no file and no URL.
func Texts(arguments value.Value) (any, error) { return texts(arguments, arguments) }

// texts takes a string that differs in twin for one that is not Unicode.
func texts(arguments, twin value.Value) (any, error) {
	for name := range arguments.Members() {
		if name != "manifest" && name != "rego" {
			return nil, fault.New(wire.RequestInvalid, "validate has no argument %.64q", name)
		}
	}
	ctx, v := context.Background(), textValidation{modules: map[string]string{}}
	text, isText := arguments.Get("manifest").AsString()
	switch {
	case !isText:
		v.refuseManifest("manifest_input_invalid", "the manifest must be YAML or JSON text")
	case text != twin.Get("manifest").Str():
		v.refuseManifest("manifest_parse_error", "the manifest "+notUnicode)
	default:
		v.checkManifest(ctx, text)
	}
	if modules := arguments.Get("rego"); isText && modules.IsSet() {
		v.checkRego(ctx, modules, twin.Get("rego"))
	}
	return v.finish(func(source string) string {
		if module, ok := v.modules[source]; ok {
			return module
		}
		return document.Normalize(text)
	}), nil
}

type textValidation struct {
	Report
	manifest string
	modules  map[string]string
	// loaded is nil if the manifest does not load by itself.
	loaded *eval.Plan
}

func (v *textValidation) checkManifest(ctx context.Context, text string) {
	v.manifest = text
	for _, problem := range manifest.Check(manifestName, text) {
		diagnostic := newDiagnostic("manifest", stageCodes[string(problem.Stage)], problem.Diagnostic)
		diagnostic.Source, diagnostic.Path = manifestName, problem.Pointer
		v.Diagnostics = append(v.Diagnostics, diagnostic)
	}
	// With the host running everything, loading reads nothing. It fails for a
	// manifest that is invalid or extends another, and then only the Rego is checked.
	if runtime, err := core.Load(ctx, sealed.Config{
		Source: wire.Source{Text: text}, HostAnnotators: true, HostPolicies: true, Getenv: func(string) string { return "" },
	}); err == nil {
		v.loaded = runtime.Plan(sealed.Key{})
		v.addIgnoredKeys(v.loaded.Manifest)
		for i := range v.Warnings {
			v.Warnings[i].Source = manifestName
		}
	}
}

func (v *textValidation) refuseManifest(code, message string) {
	v.Diagnostics = append(v.Diagnostics, Diagnostic{Component: "manifest", Code: code, Message: message, Source: manifestName})
}

func (v *textValidation) refuse(code, source, format string, args ...any) {
	v.Diagnostics = append(v.Diagnostics, Diagnostic{Component: "rego", Code: code, Message: fmt.Sprintf(format, args...), Source: source})
}

func (v *textValidation) checkRego(ctx context.Context, given, twin value.Value) {
	before := len(v.Diagnostics)
	if !v.readModules(given, twin) {
		return
	}
	definitions := v.regoDefinitions()
	if len(v.modules) == 0 && len(v.Diagnostics) == before && definitions > 0 {
		v.refuse("rego_missing", "rego", "the manifest has a Rego policy, and no module was given")
	}
	if len(v.modules) == 0 {
		return
	}
	var queries []string
	if v.loaded != nil {
		for _, point := range v.loaded.Points {
			queries = append(queries, point.Policy.Query)
		}
	}
	// Which built-ins the host will allow is not known here.
	options := wire.Options{Limits: wire.Limits{}.WithDefaults(), Modules: v.modules, AllowBuiltins: rego.AllowableBuiltins()}
	program, compileErr := rego.Compile(ctx, &load.RegoSources{}, queries, options)
	if compileErr != nil {
		v.addCompileProblems(compileErr, definitions > 1)
	} else if v.loaded != nil {
		v.checkQueries(ctx, v.loaded.Manifest, program)
	}
}

// readModules reports false if the modules as a whole are refused.
func (v *textValidation) readModules(given, twin value.Value) bool {
	sources, size, areTexts := maps.Collect(given.Members()), 0, given.Kind() == value.KindObject
	for _, source := range sources {
		size += len(source.Str())
		areTexts = areTexts && source.Kind() == value.KindString
	}
	switch {
	case !areTexts:
		v.refuse("rego_input_invalid", "rego", "rego must map module names to their source, as text")
		return false
	case len(sources) > maxModules:
		v.refuse("rego_module_limit_exceeded", "rego", "there are %d modules, over the limit of %d", len(sources), maxModules)
		return false
	case size > maxModuleBytes:
		v.refuse("rego_size_exceeded", "rego", "the modules have %d bytes, over the limit of %d", size, maxModuleBytes)
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		other, isInTwin := twin.Get(name).AsString()
		switch source := document.Normalize(sources[name].Str()); {
		case !isInTwin || other != sources[name].Str():
			v.refuse("rego_encoding_error", name, "the module or its name %s", notUnicode)
		case strings.TrimSpace(name) == "":
			v.refuse("rego_source_invalid", name, "a module needs a name")
		case strings.TrimSpace(source) == "":
			v.refuse("rego_empty", name, "the module is empty")
		default:
			v.modules[name] = source
		}
	}
	return true
}

func (v *textValidation) regoDefinitions() (count int) {
	// A manifest that does not parse has been reported, and has none.
	root, _ := document.Parse(manifestName, v.manifest, wire.Limits{}.WithDefaults().MaxMergedManifestBytes)
	for _, policy := range root.Get("policies").All() {
		if policy.Get("type").Str() == manifest.Rego {
			count++
		}
	}
	return count
}

// addCompileProblems only warns where the runtime might compile something else:
// further files, or the modules of several policies apart.
func (v *textValidation) addCompileProblems(err error, severalPolicies bool) {
	for _, problem := range fault.From(err, wire.ManifestInvalid).Diagnostics {
		diagnostic := regoDiagnostic(problem)
		if diagnostic.Code != "rego_parse_error" && (severalPolicies || strings.HasPrefix(diagnostic.Message, "undefined function data.")) {
			v.Warnings = append(v.Warnings, diagnostic)
		} else {
			v.Diagnostics = append(v.Diagnostics, diagnostic)
		}
	}
}

func (v *textValidation) checkQueries(ctx context.Context, m *manifest.Manifest, program *rego.Program) {
	policies := map[wire.Point]*rego.Policy{}
	for name, point := range m.Points {
		if point.Policy.Type != manifest.Rego {
			continue
		}
		at := point.Policy.QueryPosition
		at.File = manifestName
		var err error
		if policies[name], err = program.Prepare(ctx, point.Policy.Query, at); err != nil {
			// The rule may be in a file that was not given.
			v.Warnings = append(v.Warnings, newDiagnostic("manifest", "query_unresolved", fault.From(err, wire.ManifestInvalid).Diagnostics[0]))
		}
	}
	warnings := lint.Check(ctx, m, policies, lint.Partial)
	for i, warning := range warnings {
		if warning.File == m.Root.Position.File {
			warnings[i].File = manifestName
		}
	}
	v.addWarnings(warnings)
}
