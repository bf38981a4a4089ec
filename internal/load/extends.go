package load

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/fetch"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
)

func (l *loader) parse(name, text string) (*document.Node, error) {
	root, err := manifest.Parse(name, text, l.limits.MaxMergedManifestBytes)
	if settings := l.options.API04; err == nil && settings != nil {
		err = cmp.Or(settings.CheckSize(text, root), api04.CheckSpelling(root))
	}
	return root, err
}

func (l *loader) addText(name, text string) error {
	root, err := l.parse(name, text)
	if err == nil {
		err = manifest.RefuseParents(root)
	}
	if err != nil {
		return err
	}
	return l.merge(root, manifest.Origin{})
}

func (l *loader) addTopFile(ctx context.Context, path string) error {
	resolved, err := l.realPath(path)
	if err != nil {
		err = l.options.API04.Unreadable(err)
	}
	if err != nil && l.workingDirectory != "" {
		return explain(err, wire.Position{}, "cannot read the manifest %q from the working directory %q", path, l.workingDirectory)
	}
	if err == nil {
		l.topDirectory = filepath.Dir(resolved)
		err = l.addFile(ctx, resolved, 0)
	}
	if err != nil {
		return explain(err, wire.Position{}, "cannot read the manifest %q", path)
	}
	return nil
}

func (l *loader) addParentFile(ctx context.Context, parent manifest.Reference, child manifest.Origin, depth int) error {
	path := parent.Target
	if !filepath.IsAbs(path) {
		path = filepath.Join(child.Directory, path)
	}
	resolved, err := l.realPath(path)
	if err == nil {
		if relative, relErr := filepath.Rel(l.topDirectory, resolved); relErr != nil || !filepath.IsLocal(relative) {
			err = fmt.Errorf("it is outside %q, the folder of the top manifest", l.topDirectory)
		} else {
			err = l.addFile(ctx, resolved, depth)
		}
	}
	if err != nil {
		return explain(err, parent.Position, "cannot extend %q", l.display(path))
	}
	return nil
}

func (l *loader) addFile(ctx context.Context, path string, depth int) error {
	text, err := l.read(path, document.TextAllowance*l.limits.MaxMergedManifestBytes)
	if err != nil {
		return l.options.API04.Unreadable(err)
	}
	l.use(l.display(path))
	return l.add(ctx, path, l.display(path), text, manifest.Origin{Directory: filepath.Dir(path)}, depth)
}

func (l *loader) addURL(ctx context.Context, parent manifest.Reference, child manifest.Origin, depth int) error {
	address, err := url.Parse(parent.Target)
	if err != nil {
		return fault.At(wire.ManifestInvalid, parent.Position, "the manifest's URL is malformed")
	}
	if child.URL != nil {
		address = child.URL.ResolveReference(address)
	}
	address.Fragment = ""
	text, err := l.fetchPinned(ctx, address.String(), parent.Pin)
	if err == nil {
		origin := manifest.Origin{URL: address, Pinned: parent.Pin != nil && (child.URL == nil || child.Pinned)}
		err = l.add(ctx, address.String(), fetch.Display(address), text, origin, depth)
	}
	if err != nil {
		return explain(err, parent.Position, "cannot load %q", fetch.Display(address))
	}
	return nil
}

func (l *loader) fetchPinned(ctx context.Context, address string, pin []byte) ([]byte, error) {
	body, err := l.fetch(ctx, address)
	if err != nil {
		return nil, l.options.API04.Unreadable(err)
	}
	if digest := sha256.Sum256(body); pin != nil && !bytes.Equal(digest[:], pin) {
		return nil, fmt.Errorf("its SHA-256 is %x, which is not the pin", digest)
	}
	return body, nil
}

// add merges a manifest after its parents. Merging only adds, so a manifest that
// is reached twice is merged once.
func (l *loader) add(ctx context.Context, key, name string, text []byte, origin manifest.Origin, depth int) error {
	switch merged, seen := l.merged[key]; {
	case merged:
		return nil
	case seen:
		return errors.New("that makes a cycle")
	case depth > l.limits.MaxExtendsDepth:
		return fault.New(wire.ResourceLimitExceeded, "the chain of parents is longer than max_extends_depth (%d)", l.limits.MaxExtendsDepth)
	}
	l.merged[key] = false
	root, err := l.parse(name, string(text))
	if err != nil {
		return err
	}
	parents, err := manifest.Parents(root)
	if err != nil {
		return err
	}
	for _, parent := range parents {
		addParent := l.addParentFile
		if parent.IsURL || origin.URL != nil {
			addParent = l.addURL
		}
		if err := addParent(ctx, parent, origin, depth+1); err != nil {
			return err
		}
	}
	l.merged[key] = true
	return l.merge(root, origin)
}

func (l *loader) merge(root *document.Node, origin manifest.Origin) error {
	// Aliases can make a manifest far larger than the text that was read.
	if err := l.spend(root.Size); err != nil {
		return err
	}
	l.contents = append(l.contents, root.Value())
	if l.composition.Add(root, origin); l.composition.Size() > l.limits.MaxMergedManifestBytes {
		return fault.At(wire.ResourceLimitExceeded, root.Position,
			"the merged manifest is over max_merged_manifest_bytes (%d)", l.limits.MaxMergedManifestBytes)
	}
	return nil
}
