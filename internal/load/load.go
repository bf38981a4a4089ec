package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/fetch"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Options say what to read, and within which limits.
type Options struct {
	// Limits must have their defaults filled in.
	Limits wire.Limits
	// BuiltinPolicy tells which policy types libacs runs itself. The files of
	// the others are not read.
	BuiltinPolicy     func(policyType string) bool
	BundledAnnotators bool
	// Verification, from ResolveVerification, admits only Rego that is signed with its key.
	Verification *wire.BundleVerification
	// Captured, from Package.Capture, stands in for the disk and the network.
	Captured string
	Network  fetch.Network
	// API04 is set for a host of the 0.4 SDK.
	API04 *api04.Settings
}

type loader struct {
	*world
	options     Options
	composition manifest.Composition
	// workingDirectory is set if diagnostics name files relative to it.
	workingDirectory string
	// topDirectory confines the parents that are files.
	topDirectory string
	// merged is false for the manifests whose parents are being loaded.
	merged map[string]bool
	// contents is everything that can affect a verdict, in the order it was read.
	contents []value.Value
	// used has the names of the files that were loaded.
	used    map[string]bool
	skipped []skippedFile

	problems []wire.Diagnostic
	reason   string
	warnings []Warning
	// reported keeps a problem or a warning from being listed twice.
	reported map[wire.Diagnostic]bool
}

// Load reads a manifest and its sources. Its error is a *wire.Error.
func Load(ctx context.Context, source wire.Source, options Options) (*Package, error) {
	w, err := newWorld(options)
	if err != nil {
		return nil, fault.From(err, wire.ManifestInvalid)
	}
	l := loader{world: w, options: options, merged: map[string]bool{}, used: map[string]bool{}, reported: map[wire.Diagnostic]bool{}}
	if err := l.compose(ctx, source); err != nil {
		return nil, fault.From(err, wire.ManifestInvalid)
	}
	loaded := &Package{answers: w.answers}
	if loaded.Manifest, err = l.composition.Build(options.BuiltinPolicy); err != nil {
		return nil, err
	}
	if err := l.useMemory(loaded.Manifest); err != nil {
		return nil, err
	}
	if l.readSources(ctx, loaded); len(l.problems) > 0 {
		return nil, &wire.Error{Reason: options.API04.SourceReason(l.reason), Diagnostics: l.problems}
	}
	loaded.Digest, loaded.Warnings = wire.Identity(value.Array(l.contents...)), l.warnings
	return loaded, nil
}

// Capture returns everything that was read, for Options.Captured.
func (p *Package) Capture() string {
	// Strings and bytes always encode.
	captured, _ := value.From(p.answers)
	return captured.JSON()
}

func (l *loader) compose(ctx context.Context, source wire.Source) error {
	given := []bool{source.Text != "", source.Path != "", source.URL != "", len(source.Chain) > 0}
	switch count := len(slices.DeleteFunc(given, func(isSet bool) bool { return !isSet })); {
	case count == 0:
		return errors.New("the manifest is empty")
	case count > 1:
		return errors.New("give only one of manifest, manifest_path, manifest_url and manifest_chain")
	case source.SHA256 != "" && (source.URL == "" || manifest.HexPin(source.SHA256) == nil):
		return errors.New("manifest_sha256 must be 64 hexadecimal digits, and goes with manifest_url")
	case source.URL != "":
		top := manifest.Reference{Target: source.URL, IsURL: true, Pin: manifest.HexPin(source.SHA256)}
		return l.addURL(ctx, top, manifest.Origin{}, 0)
	}
	if !filepath.IsAbs(source.Path) {
		// A deleted working directory matters only if a path depends on it.
		l.workingDirectory, _ = l.realPath(".")
	}
	if source.Path != "" {
		return l.addTopFile(ctx, source.Path)
	}
	if source.Text != "" {
		return l.addText(manifest.TextName, source.Text)
	}
	for i, text := range source.Chain {
		if err := l.addText(fmt.Sprintf("%s[%d]", manifest.TextName, i), text); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) fail(failure *wire.Error) {
	l.reason = cmp.Or(l.reason, failure.Reason)
	if problem := failure.Diagnostics[0]; !l.reported[problem] {
		l.problems, l.reported[problem] = append(l.problems, problem), true
	}
}

func (l *loader) warn(code string, at wire.Position, format string, args ...any) {
	if problem := (wire.Diagnostic{Message: fmt.Sprintf(format, args...), Position: at}); !l.reported[problem] {
		l.warnings, l.reported[problem] = append(l.warnings, Warning{code, problem}), true
	}
}

// display returns the name that diagnostics give a file.
func (l *loader) display(path string) string {
	if relative, err := filepath.Rel(l.workingDirectory, path); l.workingDirectory != "" && err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

// explain puts a place and an activity before an error that has no position yet.
func explain(err error, at wire.Position, format string, args ...any) *wire.Error {
	failure := fault.From(err, wire.ManifestInvalid)
	if first := failure.Diagnostics[0]; first.File == "" {
		return fault.At(failure.Reason, at, "%s: %s", fmt.Sprintf(format, args...), first.Message)
	}
	return failure
}
