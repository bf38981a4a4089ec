package regolib

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPlainHostIsReadAsItsURLIs(t *testing.T) {
	pattern, plain := regexp.MustCompile(`^(?:[a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`), 0
	random, characters := rand.New(rand.NewPCG(3, 3)), []rune("abz09._-..A:é ")
	for range 20_000 {
		var host string
		for range random.IntN(7) {
			host += string(characters[random.IntN(len(characters))])
		}
		require.Equal(t, pattern.MatchString(host), isDomainName(host), host)
		if isDomainName(host) {
			got, _ := parseEndpoint(host)
			want, ok := parseEndpoint(host + "/")
			require.True(t, ok, host)
			require.Equal(t, want, got)
			plain++
		}
	}
	require.Greater(t, plain, 1000)
}
