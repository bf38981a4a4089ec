package fetch_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/libacs/libacs/internal/fetch"
)

func TestForbiddenAddresses(t *testing.T) {
	for _, address := range []string{
		"127.0.0.1", "127.255.0.9", "0.0.0.0", "0.1.2.3", "169.254.1.1", "224.0.0.1", "::", "::1", "fe80::1", "fe80::1%eth0", "ff02::1",
		"::ffff:127.0.0.1", "::ffff:a9fe:101", "::ffff:0.0.0.0", "::ffff:0.1.2.3", "::127.0.0.1", "64:ff9b::7f00:1", "2002:a9fe:101::",
	} {
		assert.True(t, fetch.Forbidden(netip.MustParseAddr(address)), address)
	}
	for _, address := range []string{"10.0.0.1", "172.16.0.1", "192.168.1.1", "203.0.113.7", "fd12::1", "2001:db8::1", "::ffff:10.0.0.1", "64:ff9b::cb00:7107"} {
		assert.False(t, fetch.Forbidden(netip.MustParseAddr(address)), address)
	}
}
