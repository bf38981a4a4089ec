package annotate

import (
	"net/http"
	"testing"
)

// UseTransport lets a test see a request for a provider's own URL, unsent.
func UseTransport(t *testing.T, transport http.RoundTripper) {
	previous := client.Transport
	client.Transport = transport
	t.Cleanup(func() { client.Transport = previous })
}
