package load_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Suspension records hold these digests, which are the ones that release 0.1.0 gives.
func TestDigestsAreThoseOfTheFirstRelease(t *testing.T) {
	bundle := files{
		"p.rego": module, "a-b.rego": "\uFEFFpackage a\r\n", "a/data.json": `{"b": 1}`, "a/b/c/data.yml": "d: 1\n", ".hidden/data.yaml": "e: 1\n",
		"..old/p.rego": module, "._p.rego": "\x00", "other.json": `{"f": 1}`, "patch.json": "{}", "plan.json": "{}", "README.md": "\xff",
		".manifest": `{"revision": "1", "roots": ["x"], "rego_version": 2}`, ".signatures.json": `{"signatures": ["x"]}`,
		"z.cedar": "permit (principal, action, resource);", "a/y.cedar": "forbid (principal, action, resource);",
	}
	for _, tc := range []struct{ name, manifest, want string }{
		{"folder", withBundle("bundle: policy"), "sha256:963fbfe894492b5ab66f1b2559f9ab59ba2a5062cf138b0cd7c4777768fda765"},
		{"archive", withBundle("bundle: b.tar.gz"), "sha256:e716c5331865fe386b66ddd9125f514e23988faafda718597c6ac9bc30805700"},
		{"data", withBundle("data: [policy/other.json, {g: 1}], data_paths: [policy, b.tar.gz]"), "sha256:68290b329e29834ec82679aff5b001eeec4171fa35fc2bd5d68c8c85b5c542bd"},
		{"Cedar", version + "policies: {p: {type: cedar, policy_path: policy}}\n" + point, "sha256:41f71bf1b18ad89634fc9a926c2d4f45e54eb4c479869e4b7b231b39d4a6e9be"},
	} {
		contents := files{"manifest.yaml": tc.manifest, "b.tar.gz": gzipped(t, tarOf(t, bundle))}
		for name, text := range bundle {
			contents["policy/"+name] = text
		}
		loaded, err := loadIn(write(t, contents), defaults())
		require.NoError(t, err, tc.name)
		assert.Equal(t, tc.want, loaded.Digest, tc.name)
	}
}
