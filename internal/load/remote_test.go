package load_test

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/fetch"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/wire"
)

type site struct {
	*httptest.Server
	requests atomic.Int32
	options  load.Options
}

// serve answers from pages. A page "-> URL" redirects, and "..." never ends.
func serve(t *testing.T, pages files) *site {
	s := &site{options: defaults()}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		page, found := pages[r.URL.Path]
		switch target, redirects := strings.CutPrefix(page, "-> "); {
		case !found || r.Referer() != "":
			http.NotFound(w, r)
		case redirects:
			http.Redirect(w, r, target, http.StatusFound)
		case page == "...":
			_, _ = io.WriteString(w, base)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			_, _ = io.WriteString(w, page)
		}
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	s.options.Network = fetch.Network{Roots: x509.NewCertPool(), Exempt: netip.MustParseAddrPort(s.Listener.Addr().String())}
	s.options.Network.Roots.AddCert(s.Certificate())
	return s
}

func pin(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func pinned(address, text string) string {
	return fmt.Sprintf("{url: %q, sha256: %q}", address, pin(text))
}

func (s *site) fromURL(t *testing.T, path, pin string) (*load.Package, error) {
	return load.Load(t.Context(), wire.Source{URL: s.URL + path, SHA256: pin}, s.options)
}

func (s *site) fromFile(t *testing.T, manifest string) (*load.Package, error) {
	return loadIn(write(t, files{"manifest.yaml": manifest}), s.options)
}

func TestRemoteParentsAreRelativeToTheirURLAndFetchedOnce(t *testing.T) {
	s := serve(t, files{"/a/top": extending("left", "../right"), "/a/left": extending("/base"), "/right": extending("base"), "/base": base})
	_, err := s.fromURL(t, "/a/top", "")
	require.NoError(t, err)
	assert.EqualValues(t, 4, s.requests.Load())
}

func TestPinsCoverTheFetchedBytes(t *testing.T) {
	s, digest := serve(t, files{"/base": base}), sha256.Sum256([]byte(base))
	integrity := fmt.Sprintf("{url: %q, integrity: sha256-%s}", s.URL+"/base", base64.StdEncoding.EncodeToString(digest[:]))
	_, err := s.fromFile(t, extending(integrity, pinned(s.URL+"/base", base)))
	require.NoError(t, err)
	_, err = s.fromFile(t, extending(integrity, pinned(s.URL+"/base", base+"\n")))
	require.ErrorContains(t, err, "not the pin")
	_, err = s.fromURL(t, "/base", pin("other"))
	require.ErrorContains(t, err, "not the pin")
}

func TestFetchesAreBounded(t *testing.T) {
	s := serve(t, files{
		"/base": base, "/moved": "-> /base", "/loop": "-> /loop", "/plain": "-> http://policies.invalid/", "/slow": "...",
		"/large": base + strings.Repeat("#", 1<<20),
	})
	_, err := s.fromURL(t, "/moved", pin(base))
	require.NoError(t, err)
	for path, want := range map[string]string{
		"/loop": "max_manifest_url_redirects", "/plain": "not https", "/large": "max_manifest_url_bytes", "/gone": "status 404",
	} {
		_, err := s.fromURL(t, path+"?token=secret", "")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
	// The server ends the body when the client hangs up, which races with the deadline.
	s.options.Limits.ManifestURLTimeoutMS = 20
	for range 50 {
		_, err = s.fromURL(t, "/slow", "")
		require.ErrorContains(t, err, "manifest_url_timeout_ms")
	}
}

func TestTheGuardChecksEveryHopBeforeConnecting(t *testing.T) {
	other := serve(t, files{"/base": base})
	s := serve(t, files{"/hop": "-> " + other.URL + "/base"})
	_, err := s.fromURL(t, "/hop", "")
	require.ErrorContains(t, err, "loopback")
	other.options.Network.Exempt = netip.AddrPort{}
	_, err = other.fromURL(t, "/base", "")
	require.ErrorContains(t, err, "loopback")
	assert.Zero(t, other.requests.Load())
}

func TestAnUntrustedCertificateIsRefused(t *testing.T) {
	s := serve(t, files{"/base": base})
	s.options.Network.Roots = x509.NewCertPool()
	_, err := s.fromURL(t, "/base", "")
	assert.ErrorContains(t, err, "certificate")
}

func judged(declaration, binding string) string {
	return version + "annotators: {judge: {type: llm, " + declaration + "}}\n" +
		"intervention_points: {input: {annotations: {judge: {from: $.input, " + binding + "}}}}\n"
}

func TestAFetchedManifestNamesNothingLocal(t *testing.T) {
	for _, page := range []string{
		withBundle("bundle: policy"), withBundle("data: [{}, /data.json]"), withBundle("data_paths: data"),
		version + "policies: {c: {type: cedar, policy_path: p.cedar}}\n",
		version + "intervention_points: {output: {policy: {id: p, data_paths: [data]}}}\n",
		version + "intervention_points: {output: {policy: {id: p, type: custom, data: /data.json}}}\n",
		judged("system_prompt_file: prompt.txt", ""), judged("", "system_prompt_file: prompt.txt"),
		judged("api_key_env: KEY", ""), judged("", "aws_secret_access_key_env: KEY"),
	} {
		s := serve(t, files{"/page": page})
		_, err := s.fromURL(t, "/page", pin(page))
		require.ErrorContains(t, err, "a fetched manifest may not name", page)
		_, err = s.fromFile(t, extending(pinned(s.URL+"/page", page)))
		require.ErrorContains(t, err, "a fetched manifest may not name", page)
	}
}

func TestARemoteBundleNeedsAPinOnEveryFetch(t *testing.T) {
	archive := gzipped(t, tarOf(t, files{"p.rego": module}))
	parent := withBundle("bundle_url: " + pinned("b.tar.gz", archive))
	top, loose := extending(pinned("parent", parent)), extending("parent")
	s := serve(t, files{"/b.tar.gz": archive, "/parent": parent, "/top": top, "/loose": loose})
	loaded, err := s.fromURL(t, "/top", pin(top))
	require.NoError(t, err)
	assert.Equal(t, []string{"p.rego"}, bundlePaths(loaded))
	_, err = s.fromURL(t, "/top", "")
	require.ErrorContains(t, err, "every URL that led to it")
	_, err = s.fromURL(t, "/loose", pin(loose))
	require.ErrorContains(t, err, "every URL that led to it")
	_, err = s.fromFile(t, withBundle("bundle_url: "+pinned(s.URL+"/b.tar.gz", "other")))
	require.ErrorContains(t, err, "not the pin")
}

func TestARemotePromptIsReadAtLoad(t *testing.T) {
	s := serve(t, files{"/prompt": "Judge it."})
	manifest := judged("system_prompt_url: "+pinned(s.URL+"/prompt", "Judge it."), "") + "extends: [base.yaml]\n"
	loaded, err := loadIn(write(t, files{"manifest.yaml": manifest, "base.yaml": base}), s.options)
	require.NoError(t, err)
	assert.Equal(t, "Judge it.", loaded.Prompts[load.AnnotationKey{Point: wire.Input, Name: "judge"}])
}

func TestWhichAnnotatorsMayReadCredentials(t *testing.T) {
	const declaration = "annotators: {judge: {type: llm}}\n"
	const binding = "intervention_points: {input: {annotations: {judge: {from: $.input}}}}\n"
	keyed := strings.Replace(binding, "$.input", "$.input, api_key_env: KEY", 1)
	for _, tc := range []struct {
		name, remote, local string
		pinned, want        bool
	}{
		{"all local", "", declaration + binding, false, true},
		{"an unpinned binding", binding, declaration, false, false},
		{"a pinned binding", binding, declaration, true, true},
		{"an unpinned declaration with a local key", declaration, keyed, false, false},
		{"a pinned declaration with a local key", declaration, keyed, true, true},
		{"a pinned declaration and a default key", declaration, binding, true, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := serve(t, files{"/base": base, "/part": version + tc.remote})
			part := s.URL + "/part"
			if tc.pinned {
				part = pinned(part, version+tc.remote)
			}
			loaded, err := s.fromFile(t, extending(s.URL+"/base", part)+tc.local)
			require.NoError(t, err)
			assert.Equal(t, tc.want, loaded.Manifest.Points[wire.Input].Annotations[0].MayReadEnv)
		})
	}
}

func TestAnUnpinnedBindingCannotRedirectAnInlineCredential(t *testing.T) {
	const binding = version + "intervention_points: {input: {annotations: {judge: {from: $.input, %s}}}}\n"
	redirect := fmt.Sprintf(binding, "endpoint: 'https://other.invalid'")
	s := serve(t, files{"/base": base, "/redirect": redirect, "/tune": fmt.Sprintf(binding, "timeout_ms: 500")})
	for _, credential := range []string{"api_key: s3cret", "headers: {Authorization: s3cret}"} {
		local := "annotators: {judge: {type: endpoint, url: 'https://own.invalid', " + credential + "}}\n"
		_, err := s.fromFile(t, extending(s.URL+"/base", s.URL+"/redirect")+local)
		require.ErrorContains(t, err, "judge.endpoint: a manifest from an unpinned URL may not change where")
		require.NotContains(t, err.Error(), "s3cret")
		for _, harmless := range []string{pinned(s.URL+"/redirect", redirect), s.URL + "/tune"} {
			_, err = s.fromFile(t, extending(s.URL+"/base", harmless)+local)
			require.NoError(t, err)
		}
	}
}

func TestAFetchedManifestChainsOnlyFetchedAnnotators(t *testing.T) {
	const head = "agent_control_specification_version: 0.5.0-alpha.1\n"
	const chain = "intervention_points: {input: {annotations: {first: {from: $.input}, second: {from: $.input, needs: [first]}}}}\n"
	declare := func(names string) string {
		return "annotators: {" + strings.NewReplacer("first", "first: {type: llm}", "second", "second: {type: llm}").Replace(names) + "}\n"
	}
	for fetched, local := range map[string]string{"first, second": "", "first": "second", "second": "first", "second, first": "first"} {
		s := serve(t, files{"/chain": head + chain + declare(fetched)})
		_, err := s.fromFile(t, head+"extends: ["+s.URL+"/chain]\npolicies: {p: {type: test}}\n"+point+declare(local))
		if local == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, "may chain only the annotators that fetched manifests declare")
		}
	}
}
