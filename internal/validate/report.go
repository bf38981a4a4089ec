// Package validate reports what is wrong with a manifest and its policies, for the
// acs command and for the SDKs' validation calls.
package validate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/rego/lint"
	"github.com/libacs/libacs/wire"
)

const (
	maxDiagnostics = 100
	maxTextLength  = 4096
	maxSourceName  = 512
)

// Diagnostic is one problem.
type Diagnostic struct {
	// Component is manifest, rego, cedar or validation.
	Component string `json:"component"`
	Code      string `json:"code"`
	Message   string `json:"message"`
	Source    string `json:"source"`
	// Path is a JSON pointer into the manifest.
	Path   string `json:"path,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	// Snippet is the line of source.
	Snippet string `json:"snippet,omitempty"`
}

// Position returns where the problem is.
func (d Diagnostic) Position() wire.Position {
	return wire.Position{File: d.Source, Line: d.Line, Column: d.Column}
}

// Report is the outcome of a validation.
type Report struct {
	// Valid means that there are no Diagnostics. Warnings do not count.
	Valid bool `json:"valid"`
	// Diagnostics keep a runtime from loading.
	Diagnostics []Diagnostic `json:"diagnostics"`
	// Warnings are likely mistakes in what would load.
	Warnings []Diagnostic `json:"warnings,omitempty"`
}

func newDiagnostic(component, code string, problem wire.Diagnostic) Diagnostic {
	return Diagnostic{Component: component, Code: code, Message: problem.Message, Source: problem.File, Line: problem.Line, Column: problem.Column}
}

// regoDiagnostic takes its code from the front of OPA's message, if it has one.
func regoDiagnostic(problem wire.Diagnostic) Diagnostic {
	code, message, _ := strings.Cut(problem.Message, ": ")
	if !strings.HasPrefix(code, "rego_") || strings.Contains(code, " ") {
		return newDiagnostic("rego", "rego_validation_error", problem)
	}
	problem.Message = message
	return newDiagnostic("rego", code, problem)
}

func (r *Report) addWarnings(warnings []lint.Warning) {
	for _, warning := range warnings {
		r.Warnings = append(r.Warnings, newDiagnostic("rego", warning.Code, warning.Diagnostic))
	}
}

// finish bounds the report and adds the snippets. read returns a source's text, or "".
func (r *Report) finish(read func(source string) string) Report {
	slices.SortStableFunc(r.Warnings, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	// OPA reports one slip once for each construct that it broke.
	r.Diagnostics = slices.CompactFunc(r.Diagnostics, func(a, b Diagnostic) bool {
		return a.Code == "rego_parse_error" && b.Code == a.Code && a.Position() == b.Position()
	})
	lines := map[string][]string{}
	complete := func(all []Diagnostic) []Diagnostic {
		kept := append([]Diagnostic{}, all[:min(len(all), maxDiagnostics)]...)
		for i := range kept {
			d := &kept[i]
			if d.Line > 0 && lines[d.Source] == nil {
				lines[d.Source] = strings.Split(read(d.Source), "\n")
			}
			if d.Line > 0 && d.Line <= len(lines[d.Source]) {
				d.Snippet = cut(lines[d.Source][d.Line-1], maxTextLength)
			}
			d.Message, d.Path, d.Source = cut(d.Message, maxTextLength), cut(d.Path, maxTextLength), cut(d.Source, maxSourceName)
		}
		if len(all) > len(kept) {
			kept = append(kept, Diagnostic{Component: "validation", Code: "validation_diagnostics_truncated", Message: "there are more; only the first 100 are listed", Source: "validation"})
		}
		return kept
	}
	return Report{len(r.Diagnostics) == 0, complete(r.Diagnostics), complete(slices.Compact(r.Warnings))}
}

func cut(text string, characters int) string {
	for offset := range text {
		if characters--; characters < 0 {
			return text[:offset]
		}
	}
	return text
}
