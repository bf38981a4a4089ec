package validate

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/cedar"
	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/internal/rego/lint"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
)

// Files loads a manifest and what it names, exactly as a runtime would, and then
// looks for mistakes in its policies.
func Files(ctx context.Context, config sealed.Config) Report {
	var report Report
	runtime, err := core.Load(ctx, config)
	if err != nil {
		return LoadFailure(err)
	}
	loaded := runtime.Plan(sealed.Key{})
	warnings := lint.Check(ctx, loaded.Manifest, RegoPolicies(loaded), lint.Complete)
	for i := range warnings {
		warnings[i].Message += placeInData(loaded.Package, warnings[i].Stored)
	}
	report.addWarnings(warnings)
	report.addCedarWarnings(loaded)
	report.addIgnoredKeys(loaded.Manifest)
	report.addUnboundPolicies(loaded.Manifest)
	for _, warning := range loaded.Package.Warnings {
		report.Warnings = append(report.Warnings, newDiagnostic("manifest", warning.Code, warning.Diagnostic))
	}
	report.addUnloadedFiles(config.Source.Path, loaded.Package)
	texts := map[string]string{}
	for _, sources := range loaded.Package.Rego {
		for _, file := range slices.Concat(sources.Bundle, sources.Data) {
			if _, seen := texts[file.Name]; !seen {
				report.addBundleWarnings(file)
			}
			texts[file.Name] = file.Text
		}
	}
	return report.finish(func(source string) string {
		if text, isRego := texts[source]; isRego {
			return text
		}
		return readSource(source)
	})
}

// placeInData ends a message with the first line of a data file that has a text.
func placeInData(loaded *load.Package, text string) string {
	for _, point := range wire.Points() {
		if sources := loaded.Rego[point]; sources != nil && text != "" {
			for _, file := range slices.Concat(sources.Bundle, sources.Data) {
				if before, _, found := strings.Cut(file.Text, text); found && !file.IsRego() {
					return fmt.Sprintf("; change it at %s:%d", file.Name, 1+strings.Count(before, "\n"))
				}
			}
		}
	}
	return ""
}

// addCedarWarnings checks each definition once, against all the points that bind it.
func (r *Report) addCedarWarnings(loaded *eval.Plan) {
	points := map[string][]wire.Point{}
	for _, name := range wire.Points() {
		if loaded.Package.Cedar[name] != nil {
			id := loaded.Manifest.Points[name].Policy.ID
			points[id] = append(points[id], name)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(points)) {
		first := points[id][0]
		// The runtime hides its own copy behind a timeout.
		policy, err := cedar.Compile(loaded.Package.Cedar[first], loaded.Manifest.Points[first].Policy, cedar.Dialect{Version04: loaded.Manifest.Version04})
		if err != nil {
			continue
		}
		for _, warning := range policy.Lint(loaded.Manifest, points[id]) {
			r.Warnings = append(r.Warnings, newDiagnostic("cedar", warning.Code, warning.Diagnostic))
		}
	}
}

// LoadFailure turns the error of core.Load into a report.
func LoadFailure(err error) Report {
	var report Report
	failure := fault.From(err, wire.ManifestInvalid)
	for _, problem := range failure.Diagnostics {
		diagnostic := newDiagnostic("manifest", strings.TrimPrefix(failure.Reason, wire.ReservedPrefix), problem)
		switch path.Ext(problem.File) {
		case ".rego":
			diagnostic = regoDiagnostic(problem)
		case ".cedar", ".cedarschema":
			diagnostic.Component, diagnostic.Code = "cedar", "cedar_invalid"
		}
		report.Diagnostics = append(report.Diagnostics, diagnostic)
	}
	return report.finish(readSource)
}

// readSource gives no text for a source that is not a file, such as a URL.
func readSource(name string) string {
	const largest = 16 << 20
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return ""
	}
	saved, _ := os.ReadFile(name)
	text, _ := document.Text(name, string(saved))
	return text
}

// RegoPolicies returns the policy of each point that runs Rego.
func RegoPolicies(loaded *eval.Plan) map[wire.Point]*rego.Policy {
	policies := map[wire.Point]*rego.Policy{}
	for name, point := range loaded.Points {
		if policy, isRego := point.Engine.(*rego.Policy); isRego {
			policies[name] = policy
		}
	}
	return policies
}
