package regolib

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/open-policy-agent/opa/v1/ast"
	"golang.org/x/net/idna"
)

var (
	defaultPorts = map[string]string{"http": "80", "https": "443", "ws": "80", "wss": "443"}
	schemePrefix = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
)

const (
	// maxHostBytes is a domain name's 253 characters, in UTF-8.
	maxHostBytes = 4 * 253
	// IDNA 2003 and 2008 send a name with one of these to different hosts.
	idnaDeviations = "ßẞς\u200c\u200d"
)

// endpoint is a canonical host, and a port if one is known.
type endpoint struct{ host, port string }

// parseEndpoint reads a URL or a bare host. The tool's parser is not ours, so it
// refuses whatever parsers disagree on.
func parseEndpoint(text string) (endpoint, bool) {
	// Nearly every entry of a long list is spelt so.
	if len(text) <= maxHostBytes && isDomainName(text) {
		return endpoint{host: text}, true
	}
	if address, err := netip.ParseAddr(text); err == nil {
		return endpoint{host: address.String()}, address.Zone() == ""
	}
	if !schemePrefix.MatchString(text) {
		if strings.ContainsFunc(text, unicode.IsSpace) {
			return endpoint{}, false
		}
		text = "//" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.User != nil || strings.ContainsFunc(text, unicode.IsControl) {
		return endpoint{}, false
	}
	port, knownScheme := defaultPorts[parsed.Scheme]
	// The host differs from its spelling if it was percent-encoded.
	if (!knownScheme && parsed.Scheme != "") || !strings.HasPrefix(text[len(parsed.Scheme):], hostPrefix(parsed)) {
		return endpoint{}, false
	}
	if port = cmp.Or(parsed.Port(), port); port != "" {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			return endpoint{}, false
		}
		port = strconv.FormatUint(number, 10)
	}
	host, ok := canonicalHost(parsed.Hostname())
	return endpoint{host, port}, ok
}

func hostPrefix(parsed *url.URL) string {
	if parsed.Scheme == "" {
		return "//" + parsed.Host
	}
	return "://" + parsed.Host
}

func canonicalHost(host string) (string, bool) {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String(), address.Zone() == ""
	}
	if len(host) > maxHostBytes || strings.ContainsAny(host, idnaDeviations) {
		return "", false
	}
	if !IsASCII(host) {
		var err error
		if host, err = idna.Lookup.ToASCII(host); err != nil {
			return "", false
		}
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return host, isDomainName(host)
}

// isDomainName takes lower-case ASCII only. A last label that starts with a digit can be
// an address to some clients: 0x7f.1.
func isDomainName(host string) bool {
	isLetter := func(char rune) bool { return char >= 'a' && char <= 'z' }
	isOther := func(char rune) bool {
		return !isLetter(char) && (char < '0' || char > '9') && char != '_' && char != '-'
	}
	var last string
	for last = range strings.SplitSeq(host, ".") {
		if last == "" || strings.ContainsFunc(last, isOther) {
			return false
		}
	}
	return isLetter(rune(last[0]))
}

func destinationOf(term *ast.Term) (endpoint, bool) {
	text, _ := term.Value.(ast.String)
	return parseEndpoint(string(text))
}

func hostBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	if destination, ok := destinationOf(args[0]); ok {
		return ast.StringTerm(destination.host), nil
	}
	return ast.NullTerm(), nil
}

func allowedBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	list, err := allowlistOf(args[1])
	destination, ok := destinationOf(args[0])
	return ast.InternedTerm(ok && list.allows(destination)), err
}
