package golden_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestGoLibrary(t *testing.T) { runGoLibrary(t, false) }

func TestGoLibraryWithoutFastPaths(t *testing.T) { runGoLibrary(t, true) }

func runGoLibrary(t *testing.T, disableFastPaths bool) {
	eachCase(t, func(t *testing.T, c goldenCase) {
		host := &scriptedHost{goldenCase: c}
		var options core.Options
		require.NoError(t, c.Get("options").Decode(&options.Options))
		options.DisableFastPaths = options.DisableFastPaths || disableFastPaths
		if c.hasAnnotator() {
			options.Annotator = func(_ context.Context, name string, _ value.Value, _ wire.PolicyInput) ([]byte, error) {
				return host.annotate(name)
			}
		}
		if c.hasDispatcher() {
			options.PolicyDispatcher = func(_ context.Context, invocation value.Value) ([]byte, error) { return host.dispatch(invocation) }
		}
		runtime, err := core.New(t.Context(), c.source(t), options)
		if !c.loaded(t, err) {
			return
		}
		result, err := json.Marshal(runtime.Evaluate(t.Context(), wire.Request{
			Point: wire.Point(c.Get("intervention_point").Str()), Mode: wire.Mode(c.Get("mode").Str()), Snapshot: c.Get("snapshot"),
		}))
		require.NoError(t, err)
		host.checkResult(t, result)
	})
}
