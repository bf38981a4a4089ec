package load_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
)

const (
	version = "agent_control_specification_version: 0.3.1-beta\n"
	point   = "intervention_points: {input: {policy_target: $.input, policy: {id: p}}}\n"
	base    = version + "policies: {p: {type: test}}\n" + point
	module  = "package p\nverdict := {\"decision\": \"allow\"}\n"
)

type files = map[string]string

func withBundle(source string) string {
	return version + "policies: {p: {type: rego, query: data.p.verdict, " + source + "}}\n" + point
}

func extending(parents ...string) string {
	return version + "extends: [" + strings.Join(parents, ", ") + "]\n"
}

func defaults() load.Options {
	return load.Options{Limits: wire.Limits{}.WithDefaults(), BuiltinPolicy: func(string) bool { return true }, BundledAnnotators: true}
}

func write(t *testing.T, contents files) string {
	directory := t.TempDir()
	for name, text := range contents {
		testfile.Write(t, directory, name, text)
	}
	return directory
}

func loadIn(directory string, options load.Options) (*load.Package, error) {
	return load.Load(context.Background(), wire.Source{Path: filepath.Join(directory, "manifest.yaml")}, options)
}

func bundlePaths(loaded *load.Package) (paths []string) {
	for _, file := range loaded.Rego[wire.Input].Bundle {
		paths = append(paths, file.Path)
	}
	return paths
}

func tarOf(t testing.TB, contents files) []byte {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for name, text := range contents {
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}))
		_, err := writer.Write([]byte(text))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	return buffer.Bytes()
}

func gzipped(t testing.TB, content []byte) string {
	var buffer strings.Builder
	writer, _ := gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
	_, err := writer.Write(content)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return buffer.String()
}

func loadArchive(t *testing.T, archive string) (*load.Package, error) {
	return loadIn(write(t, files{"manifest.yaml": withBundle("bundle: b.tar.gz"), "b.tar.gz": archive}), defaults())
}

func TestArchiveHasWhatItsFolderWould(t *testing.T) {
	loaded, err := loadArchive(t, gzipped(t, tarOf(t, files{"/p.rego": module, "./a/data.json": "{}", "._p.rego": "\x00", "notes.txt": "\xff"})))
	require.NoError(t, err)
	assert.Equal(t, []string{"a/data.json", "p.rego"}, bundlePaths(loaded))
}

func TestBadArchivesAreRefused(t *testing.T) {
	good := gzipped(t, tarOf(t, files{"p.rego": module}))
	for name, tc := range map[string]struct{ archive, want string }{
		"not gzip":     {module, "folder or a tar.gz"},
		"cut short":    {good[:len(good)-4], "unexpected EOF"},
		"a name twice": {gzipped(t, tarOf(t, files{"p.rego": module, "./p.rego": module})), "twice"},
		"a bomb":       {good + strings.Repeat(gzipped(t, make([]byte, 1<<20)), 65), "resource_limit_exceeded"},
	} {
		_, err := loadArchive(t, tc.archive)
		assert.ErrorContains(t, err, tc.want, name)
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(tarOf(f, files{"p.rego": module, "a/data.json": "{}"}))
	f.Add(tarOf(f, files{"p.rego": module, ".manifest": `{"file_rego_versions": {"/*.rego": 2}}`, "patch.json": "{}"}))
	f.Fuzz(func(t *testing.T, content []byte) {
		loaded, err := loadArchive(t, gzipped(t, content))
		if err != nil {
			require.IsType(t, &wire.Error{}, err)
			return
		}
		for _, path := range bundlePaths(loaded) {
			require.True(t, filepath.IsLocal(path), path)
		}
	})
}

func TestLinksInABundleAreFollowedOnce(t *testing.T) {
	directory := write(t, files{"manifest.yaml": withBundle("bundle: policy"), "policy/..2026/p.rego": module, "common/deny.rego": module})
	for link, target := range map[string]string{"..data": "..2026", "p.rego": "..data/p.rego", "common": "../common", "loop": "."} {
		require.NoError(t, os.Symlink(target, filepath.Join(directory, "policy", link)))
	}
	loaded, err := loadIn(directory, defaults())
	require.NoError(t, err)
	assert.Equal(t, []string{"common/deny.rego", "p.rego"}, bundlePaths(loaded))
	assert.Equal(t, []string{"file_not_loaded loop"}, warnings(loaded))

	require.NoError(t, os.RemoveAll(filepath.Join(directory, "policy", "..2026")))
	_, err = loadIn(directory, defaults())
	assert.ErrorContains(t, err, "p.rego")
}

func TestALinkDoesNotTakeThePlaceOfItsFolder(t *testing.T) {
	directory := write(t, files{"manifest.yaml": withBundle("bundle: policy"), "policy/lists/v2/data.json": "{}"})
	require.NoError(t, os.Symlink("lists/v2", filepath.Join(directory, "policy", "current")))
	loaded, err := loadIn(directory, defaults())
	require.NoError(t, err)
	assert.Equal(t, []string{"lists/v2/data.json"}, bundlePaths(loaded))
	assert.Equal(t, []string{"file_not_loaded current"}, warnings(loaded))
}

func TestALinkCannotLeadAParentOutOfTheFolder(t *testing.T) {
	directory := write(t, files{"top/manifest.yaml": extending("link.yaml"), "outside.yaml": base})
	require.NoError(t, os.Symlink("../outside.yaml", filepath.Join(directory, "top", "link.yaml")))
	_, err := loadIn(filepath.Join(directory, "top"), defaults())
	assert.ErrorContains(t, err, "outside")
}

// Visiting each route would take 8^15 steps.
func TestADeepDiamondVisitsEachFileOnce(t *testing.T) {
	contents, parents := files{"base.yaml": base}, []string{"base.yaml"}
	for level := range 15 {
		var names []string
		for i := range 8 {
			name := fmt.Sprintf("%d-%d.yaml", level, i)
			contents[name], names = extending(parents...)+"tools: {"+name+": {}}\n", append(names, name)
		}
		parents = names
	}
	contents["manifest.yaml"] = extending(parents...)
	loaded, err := loadIn(write(t, contents), defaults())
	require.NoError(t, err)
	assert.Len(t, loaded.Manifest.Tools, 15*8)
}

func TestTheMergedManifestHasALimit(t *testing.T) {
	options, padding := defaults(), strings.Repeat("x", 600)
	options.Limits.MaxMergedManifestBytes = 1000
	_, err := loadIn(write(t, files{
		"manifest.yaml": extending("base.yaml") + "metadata: {a: " + padding + "}\n", "base.yaml": base + "metadata: {b: " + padding + "}\n",
	}), options)
	assert.ErrorContains(t, err, "max_merged_manifest_bytes")
}

func TestDigestFollowsContentOnly(t *testing.T) {
	digest := func(manifest, policy string) string {
		loaded, err := loadIn(write(t, files{"manifest.yaml": manifest, "policy/p.rego": policy}), defaults())
		require.NoError(t, err)
		return loaded.Digest
	}
	manifest := withBundle("bundle: policy")
	original := digest(manifest, module)
	assert.Equal(t, original, digest("# comment\n"+manifest, "\uFEFF"+strings.ReplaceAll(module, "\n", "\r\n")))
	assert.NotEqual(t, original, digest(manifest, strings.ReplaceAll(module, "allow", "deny")))
	assert.NotEqual(t, original, digest(manifest+"tools: {t: {}}\n", module))
}

func TestACaptureNeedsNoDisk(t *testing.T) {
	directory := write(t, files{"manifest.yaml": extending("base.yaml"), "base.yaml": withBundle("bundle: policy"), "policy/p.rego": module})
	t.Chdir(directory)
	first, err := loadIn(".", defaults())
	require.NoError(t, err)
	assert.Equal(t, filepath.Join("policy", "p.rego"), first.Rego[wire.Input].Bundle[0].Name)
	t.Chdir(t.TempDir())
	require.NoError(t, os.RemoveAll(directory))

	_, err = loadIn(".", defaults())
	require.ErrorContains(t, err, "from the working directory")
	options := defaults()
	options.Captured = first.Capture()
	second, err := loadIn(".", options)
	require.NoError(t, err)
	assert.Equal(t, first.Digest, second.Digest)
	assert.Equal(t, first.Rego, second.Rego)
}

func TestOtherEncodingsAreNamed(t *testing.T) {
	for _, text := range []string{"\xff\xfea\x00:\x00", base + "# caf\xe9\n"} {
		_, err := loadIn(write(t, files{"manifest.yaml": text}), defaults())
		assert.ErrorContains(t, err, "not UTF-8")
	}
}
