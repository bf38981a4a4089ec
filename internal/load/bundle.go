package load

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/bundle"

	"github.com/libacs/libacs/wire"
)

const patchFile = "patch.json"

// bundleFiles returns the modules and data files of an OPA bundle. OPA's own
// reader would parse them without our limits, and stop at the first problem.
func (l *loader) bundleFiles(t tree) ([]File, error) {
	if err := l.checkSignature(t); err != nil {
		return nil, err
	}
	if err := refuseWasm(t); err != nil {
		return nil, err
	}
	if err := refuseDelta(t); err != nil {
		return nil, err
	}
	files, err := l.take(t, bundleLayout)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if top, _, nested := strings.Cut(file.Path, "/"); nested && strings.HasPrefix(top, ".") && !file.IsRego() {
			l.warn("data_misplaced", wire.Position{File: file.Name},
				"this is loaded under data[%q], where OPA drops the dot; rename the folder", top)
		}
	}
	l.warnIfRootedBelow(t, files)
	return files, l.applyBundleManifest(t, files)
}

// warnIfRootedBelow finds a bundle that starts a folder below its top, as one does
// that was packed from outside. Its data is then not where its rules look.
func (l *loader) warnIfRootedBelow(t tree, files []File) {
	data := slices.IndexFunc(files, func(file File) bool { return !file.IsRego() })
	if data < 0 || !slices.ContainsFunc(files, File.IsRego) {
		return
	}
	top, _, _ := strings.Cut(files[data].Path, "/")
	isOutside := func(e entry) bool { return !strings.HasPrefix(e.path, top+"/") }
	manifests := t.named(isBundleManifest)
	hasOwnManifest := len(manifests) > 0 && !slices.ContainsFunc(manifests, isOutside)
	isOnlyFolder := t.folder == "" && !slices.ContainsFunc(t.named(func(string) bool { return true }), isOutside)
	isRead := slices.ContainsFunc(files, func(file File) bool {
		return strings.Contains(file.Text, "data."+top) || strings.Contains(file.Text, `data["`+top)
	})
	if (hasOwnManifest || isOnlyFolder) && !isRead {
		l.warn("data_misplaced", wire.Position{File: files[data].Name},
			"this is loaded under data[%q], which no rule names; make that folder the top of the bundle", top)
	}
}

// dataFolder returns the files of a folder under data or data_paths.
func (l *loader) dataFolder(folder string) ([]File, error) {
	if l.options.Verification != nil {
		return nil, errLooseData
	}
	t, err := l.folderTree(folder)
	if err == nil {
		err = refuseWasm(t)
	}
	if err != nil {
		return nil, err
	}
	for _, e := range t.named(isBundleManifest) {
		l.warn("bundle_manifest_ignored", wire.Position{File: e.name}, "this is not read in a folder of data; name the folder under bundle")
	}
	l.warnUnverified(t)
	return l.take(t, dataLayout)
}

// refuseWasm is needed because OPA takes the rules that it compiled out of the
// Rego beside them, and one could be a deny.
func refuseWasm(t tree) error {
	if found := t.named(func(base string) bool { return strings.EqualFold(base, bundle.WasmFile) }); len(found) > 0 {
		return wasmError(found[0].path)
	}
	return nil
}

func wasmError(module string) error {
	return fmt.Errorf("its rules are compiled to WebAssembly in %s; build the bundle without -t wasm", module)
}

// refuseDelta passes a patch.json with no operations, which to OPA is just a file.
func refuseDelta(t tree) error {
	for _, e := range t.named(func(base string) bool { return strings.EqualFold(base, patchFile) }) {
		file, err := e.file()
		if err != nil {
			return err
		}
		var patch bundle.Patch
		if json.Unmarshal([]byte(file.Text), &patch) != nil || len(patch.Data) > 0 {
			return fmt.Errorf("%s makes it a delta bundle, whose changes libacs does not apply; use a whole bundle", e.path)
		}
	}
	return nil
}
