package load

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fetch"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func (l *loader) readSources(ctx context.Context, loaded *Package) {
	loaded.Rego, loaded.Cedar, loaded.Prompts = map[wire.Point]*RegoSources{}, map[wire.Point]*CedarSources{}, map[AnnotationKey]string{}
	regoByFields, cedarByID := map[value.Value]*RegoSources{}, map[string]*CedarSources{}
	for _, name := range wire.Points() {
		point := loaded.Manifest.Points[name]
		if point == nil {
			continue
		}
		l.warnIfUncovered(point.Policy)
		switch policy, fields := point.Policy, point.Policy.Fields; {
		case !l.options.BuiltinPolicy(policy.Type):
		case policy.Type == manifest.Rego:
			inMemory := l.inMemory()[policy.ID]
			key := value.Array(value.String(inMemory.Identity), fields["bundle"].Value(), fields["bundle_url"].Value(), fields["data"].Value(), fields["data_paths"].Value())
			if regoByFields[key] == nil {
				regoByFields[key] = l.regoSources(ctx, fields)
				l.addMemory(regoByFields[key], inMemory)
			}
			loaded.Rego[name] = regoByFields[key]
		case policy.Type == manifest.Cedar:
			if cedarByID[policy.ID] == nil {
				cedarByID[policy.ID] = l.cedarSources(policy)
			}
			loaded.Cedar[name] = cedarByID[policy.ID]
		}
		for _, annotation := range point.Annotations {
			if prompt := l.prompt(ctx, annotation.Fields); prompt != nil {
				loaded.Prompts[AnnotationKey{name, annotation.Name}] = prompt.Text
			}
		}
	}
	l.reportSkipped()
}

// keep records what a manifest's field gave: files for the digest, or a problem.
func (l *loader) keep(field *document.Node, name string, files []File, err error) []File {
	if err != nil {
		l.fail(explain(err, field.Position, "cannot read %q", name))
		return nil
	}
	var contents []value.Value
	for _, file := range files {
		l.use(file.Name)
		contents = append(contents, value.String(file.Path), value.String(file.Text))
	}
	l.contents = append(l.contents, value.Array(contents...))
	return files
}

func (l *loader) regoSources(ctx context.Context, fields map[string]*document.Node) *RegoSources {
	sources := &RegoSources{API04: l.options.API04 != nil}
	if bundle := fields["bundle"]; bundle.IsSet() {
		readFile := l.archiveFile
		if sources.API04 {
			// That SDK also takes one module for a bundle.
			readFile = l.dataFile
		}
		sources.Bundle = l.filesAt(bundle, l.bundleFolder, readFile)
	}
	if bundle := fields["bundle_url"]; bundle.IsSet() {
		sources.Bundle = l.filesFrom(ctx, bundle, l.unpack)
	}
	for _, field := range []*document.Node{fields["data"], fields["data_paths"]} {
		items := []*document.Node{field}
		if field.Kind() == value.KindArray {
			items = field.Elements
		}
		for _, item := range items {
			if item.Kind() == value.KindObject {
				sources.Inline = append(sources.Inline, item.Value())
			} else if item.IsSet() {
				sources.Data = append(sources.Data, l.filesAt(item, l.dataFolder, l.dataFile)...)
			}
		}
	}
	return sources
}

func (l *loader) cedarSources(policy manifest.Policy) *CedarSources {
	sources := &CedarSources{Entities: l.fileAt(policy.Fields["entities_path"]), Schema: l.fileAt(policy.Fields["schema_path"])}
	if inline := policy.Fields["policy_set"]; inline.IsSet() {
		name := inline.Position.File + " (policies." + policy.ID + ".policy_set)"
		files, err := textFile(name, "policy_set", []byte(inline.Str()))
		sources.Policies = l.keep(inline, name, files, err)
		return sources
	}
	sources.Policies = l.filesAt(policy.Fields["policy_path"], l.cedarFolder, l.plainFile)
	return sources
}

func (l *loader) prompt(ctx context.Context, fields map[string]*document.Node) *File {
	switch address := fields["system_prompt_url"]; {
	case !l.options.BundledAnnotators:
		return nil
	case address.IsSet():
		return first(l.filesFrom(ctx, address, func(name string, body []byte) ([]File, error) { return textFile(name, "prompt", body) }))
	}
	return l.fileAt(fields["system_prompt_file"])
}

func first(files []File) *File {
	if len(files) == 0 {
		return nil
	}
	return &files[0]
}

func (l *loader) fileAt(field *document.Node) *File {
	if !field.IsSet() {
		return nil
	}
	files, err := l.plainFile(field.Str())
	return first(l.keep(field, l.display(field.Str()), files, err))
}

// filesAt reads the folder or the file that a field names.
func (l *loader) filesAt(field *document.Node, readFolder, readFile func(string) ([]File, error)) []File {
	place := field.Str()
	isDirectory, err := l.isDirectory(place)
	var files []File
	switch {
	case isDirectory:
		files, err = readFolder(place)
	case err == nil:
		files, err = readFile(place)
	}
	return l.keep(field, l.display(place), files, err)
}

func (l *loader) filesFrom(ctx context.Context, field *document.Node, convert func(name string, body []byte) ([]File, error)) []File {
	reference := manifest.PinnedURL(field)
	// Validation has parsed it.
	address, _ := url.Parse(reference.Target)
	body, err := l.fetchPinned(ctx, reference.Target, reference.Pin)
	var files []File
	if err == nil {
		files, err = convert(fetch.Display(address), body)
	}
	return l.keep(field, fetch.Display(address), files, err)
}

func (l *loader) plainFile(place string) ([]File, error) {
	content, err := l.read(place, maxSourceBytes)
	if err != nil {
		return nil, err
	}
	return textFile(l.display(place), filepath.Base(place), content)
}

func textFile(name, path string, content []byte) ([]File, error) {
	text, err := document.Text(name, string(content))
	return []File{{Name: name, Path: path, Text: text}}, err
}

func (l *loader) dataFile(place string) ([]File, error) {
	switch {
	case strings.HasSuffix(place, ".tar.gz"):
		return l.archiveFile(place)
	case l.options.Verification != nil:
		return nil, errLooseData
	case !dataLayout.loads(place):
		return nil, errors.New("a data file's name must end in .rego, .json, .yaml, .yml or .tar.gz")
	}
	return l.plainFile(place)
}

func (l *loader) archiveFile(place string) ([]File, error) {
	content, err := l.read(place, maxSourceBytes)
	if err != nil {
		return nil, err
	}
	l.use(l.display(place))
	return l.unpack(l.display(place), content)
}

func (l *loader) unpack(name string, archive []byte) ([]File, error) {
	t, err := l.archiveTree(name, archive)
	if err != nil {
		return nil, err
	}
	return l.bundleFiles(t)
}

func (l *loader) bundleFolder(folder string) ([]File, error) {
	t, err := l.folderTree(folder)
	if err != nil {
		return nil, err
	}
	return l.bundleFiles(t)
}
