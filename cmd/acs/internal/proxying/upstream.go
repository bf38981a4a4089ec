package proxying

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/libacs/libacs/cmd/acs/internal/serve"
)

// ParseUpstream reads --upstream. Its error does not quote the text, which can hold a key.
func ParseUpstream(text string) (*url.URL, error) {
	upstream, err := url.Parse(text)
	if err != nil || upstream.Scheme != "http" && upstream.Scheme != "https" || upstream.Host == "" || upstream.User != nil {
		return nil, errors.New("--upstream must be an http:// or https:// URL without a user or a password")
	}
	return upstream, nil
}

// KeyVariable holds the upstream's key, which a command line would show to other users.
const KeyVariable = "ACS_UPSTREAM_KEY"

// UpstreamKey is empty if the clients bring their own.
func UpstreamKey() (string, error) {
	key, isSet := os.LookupEnv(KeyVariable)
	if key = strings.TrimSpace(key); isSet && key == "" {
		return "", errors.New(KeyVariable + " is set but empty")
	}
	return key, nil
}

// NewTransport returns one that connects only to the host of each request: it reads no proxy
// from the environment, and being no http.Client it follows no redirect.
func NewTransport() *http.Transport {
	const connectTimeout = 10 * time.Second
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2: true, DisableCompression: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute,
	}
}

// Some of these end at the proxy, and others would have a server act on another request than the one judged.
var ownHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding",
	"Upgrade", "Expect", "Accept-Encoding", "Content-Length", "Alt-Svc", "Location", "Refresh", serve.TokenHeader,
	"X-Http-Method", "X-Http-Method-Override", "X-Method-Override", "X-Original-Url", "X-Original-Uri", "X-Rewrite-Url",
}

// CopyHeaders copies those that are for the other end.
func CopyHeaders(to, from http.Header) {
	for name, values := range from {
		// Some servers read an underscore as a hyphen.
		if !slices.Contains(ownHeaders, name) && (!strings.Contains(name, "_") || !slices.Contains(ownHeaders, http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")))) {
			to[name] = values
		}
	}
}

// Cause names why an upstream failed. An error's own text can quote a URL's query, or what the upstream sent.
func Cause(err error) string {
	if _, isCertificate := errors.AsType[*tls.CertificateVerificationError](err); isCertificate {
		return "its certificate is not trusted"
	}
	if _, isLookup := errors.AsType[*net.DNSError](err); isLookup {
		return "its name was not found"
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "it refused the connection"
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return "it was silent for too long"
	case errors.Is(err, context.Canceled):
		return "the call was cut short"
	}
	return "the connection failed"
}
