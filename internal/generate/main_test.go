package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := render("../..")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for path, want := range files {
		saved, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, strings.ReplaceAll(string(saved), "\r\n", "\n"), "%s is stale: run make generate", path)
	}
}
