package service_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
)

func TestAMisspeltMemberOfBundleVerificationIsRefused(t *testing.T) {
	_, err := service.New(t.Context(), []byte(`{"manifest": "a: b", "bundle_verification": {"key": "k", "scopes": "live"}}`), service.Host{Getenv: os.Getenv})
	require.ErrorContains(t, err, `unknown member "scopes"; did you mean "scope"?`)
}
