//go:build unix && !race

package limits_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire"
)

func TestLargeResultsAtOnceGetTheirOwnVerdicts(t *testing.T) {
	for _, rows := range []int{6_000, 190_000} {
		underCap(t, fmt.Sprint(rows, " rows"), func(t *testing.T) {
			guard := stockRule{name: starterPolicy}.load(t)
			clean := "[" + repeat(`{"id":1,"ok":true,"price":9.5,"qty":1,"sku":"A1"},`, rows) + `"none"]`
			var requests sync.WaitGroup
			for i := range 12 {
				target, want := clean, wire.Allow
				if i == 0 {
					target, want = strings.Replace(clean, "none", address, 1), wire.Transform
				}
				requests.Go(func() {
					_, result := guard.Evaluate(t.Context(), nil, resultRequest(target))
					assert.Equal(t, want, result.Verdict.Decision, result.Diagnostics)
				})
			}
			requests.Wait()
		})
	}
}

func TestARunawayIsStoppedAndItsNeighbourIsNot(t *testing.T) {
	for name, rules := range map[string]string{
		"memory grew":            allocatingLoop,
		"stack passed the limit": multiplyingCalls,
	} {
		underCap(t, name, func(t *testing.T) {
			runaway := load(t, object{"manifest": manifest, "modules": module(rules), "policy_timeout_ms": timeCap.Milliseconds()})
			// Each of these few steps is slow, so the neighbour is always under way.
			slow := allowAfter(`every _ in numbers.range(1, 2000) { not contains(x, "ab") }`)
			neighbour := load(t, object{"manifest": manifest, "modules": module(slow), "policy_timeout_ms": timeCap.Milliseconds()})
			stopped := make(chan struct{})
			go func() {
				defer close(stopped)
				_, result := runaway.Evaluate(t.Context(), nil, inputRequest("1"))
				assert.Contains(t, fmt.Sprint(result.Diagnostics), name)
			}()
			for request := inputRequest(`"` + repeat("a", 8*megabyte) + `"`); ; {
				_, result := neighbour.Evaluate(t.Context(), nil, request)
				require.Equal(t, wire.Allow, result.Verdict.Decision, result.Diagnostics)
				select {
				case <-stopped:
					return
				default:
				}
			}
		})
	}
}
