// Package fetch downloads manifests, bundles and prompts over HTTPS, within
// limits and never from the host's own machine.
package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

// Network is how a test reaches its own server. No manifest or host option can
// set it, and the zero value is the real network.
type Network struct {
	Roots *x509.CertPool
	// Exempt is dialled although Forbidden would refuse it.
	Exempt netip.AddrPort
}

// Get returns the body at an HTTPS URL. Its error is a *wire.Error that does not
// quote the URL, whose query can hold a secret.
func (n Network) Get(ctx context.Context, address string, limits wire.Limits) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(limits.ManifestURLTimeoutMS)*time.Millisecond)
	defer cancel()
	body, err := n.get(ctx, address, limits)
	// A server that sees the client hang up can still end the body properly, cut short.
	if err = cmp.Or(err, ctx.Err()); err == nil {
		return body, nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no complete answer within manifest_url_timeout_ms (%d)", limits.ManifestURLTimeoutMS)
	} else if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return nil, fault.From(err, wire.ManifestInvalid)
}

func (n Network) get(ctx context.Context, address string, limits wire.Limits) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if request.URL.Scheme != "https" {
		return nil, errors.New("only https URLs are fetched")
	}
	response, err := n.client(*limits.MaxManifestURLRedirects).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered with status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(limits.MaxManifestURLBytes)+1))
	if len(body) > limits.MaxManifestURLBytes {
		return nil, fault.New(wire.ResourceLimitExceeded, "the body is over max_manifest_url_bytes (%d)", limits.MaxManifestURLBytes)
	}
	return body, err
}

// client uses no proxy, which would hide the address that is dialled.
func (n Network) client(maxRedirects int) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			DialContext:       (&net.Dialer{Control: n.checkDial}).DialContext,
			TLSClientConfig:   &tls.Config{RootCAs: n.Roots, MinVersion: tls.VersionTLS12},
			DisableKeepAlives: true,
			// A pin covers the bytes as they are stored, even a tar.gz served as gzip.
			DisableCompression:     true,
			MaxResponseHeaderBytes: 64 << 10,
		},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			next.Header.Del("Referer")
			switch {
			case len(earlier) > maxRedirects:
				return fault.New(wire.ResourceLimitExceeded, "more redirects than max_manifest_url_redirects (%d)", maxRedirects)
			case next.URL.Scheme != "https":
				return errors.New("it redirects to a URL that is not https")
			}
			return nil
		},
	}
}

// checkDial runs after name resolution and before each connection, so no
// spelling, redirect or DNS answer gets around it.
func (n Network) checkDial(_, address string, _ syscall.RawConn) error {
	dialled, err := netip.ParseAddrPort(address)
	if err == nil && dialled != n.Exempt && Forbidden(dialled.Addr()) {
		return fmt.Errorf("%s is a loopback, link-local or unspecified address", dialled.Addr())
	}
	return err
}

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	// These IPv6 ranges carry an IPv4 address, at this byte.
	embeddedIPv4 = map[netip.Prefix]int{
		netip.MustParsePrefix("::/96"):        12,
		netip.MustParsePrefix("64:ff9b::/96"): 12,
		netip.MustParsePrefix("2002::/16"):    2,
	}
)

// Forbidden reports whether an address leads to the machine itself or its link.
// Private ranges are allowed.
func Forbidden(address netip.Addr) bool {
	address = address.WithZone("").Unmap()
	for prefix, at := range embeddedIPv4 {
		if prefix.Contains(address) {
			address = netip.AddrFrom4([4]byte(address.AsSlice()[at:]))
		}
	}
	return !address.IsGlobalUnicast() || thisNetwork.Contains(address)
}

// Display returns a URL without the parts that can hold a secret.
func Display(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}
