//go:build unix && !race

package limits_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"math/bits"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire"
)

func TestHostileRequestsAreRefused(t *testing.T) {
	input := func(build func() string) func() []byte { return func() []byte { return inputRequest(build()) } }
	for _, tc := range []struct {
		name                string
		request             func() []byte
		reason, explanation string
	}{
		{"one gigabyte", func() []byte {
			// Pages that stay untouched cost nothing, and reading them would be a syntax error.
			request := make([]byte, 1<<30)
			copy(request, `{"intervention_point":"input","snapshot":{"input":"`)
			return request
		}, wire.ResourceLimitExceeded, "max_snapshot_bytes"},
		{"just under the size that is refused unread", func() []byte {
			return append([]byte(`{"snapshot":[`), bytes.Repeat([]byte("0,"), 45<<20)...)
		}, wire.ResourceLimitExceeded, "max_snapshot_bytes"},
		{"100000 nested arrays", input(func() string { return nested("[", "", "]", 100_000) }), wire.ResourceLimitExceeded, "max_policy_input_depth"},
		{"100000 nested objects", input(func() string { return nested(`{"a":`, "1", "}", 100_000) }), wire.ResourceLimitExceeded, "max_policy_input_depth"},
		{"a million digits", input(func() string { return strings.Repeat("9", 1e6) }), wire.ResourceLimitExceeded, "1000 characters"},
		{"a million decimals", input(func() string { return "0." + strings.Repeat("1", 1e6) }), wire.ResourceLimitExceeded, "1000 characters"},
		{"1e999999999", input(func() string { return "1e999999999" }), wire.RequestInvalid, "number"},
		{"keys with one hash", input(func() string { return collidingObject(1000) }), wire.ResourceLimitExceeded, "share a hash"},
	} {
		underCap(t, tc.name, func(t *testing.T) {
			runtime := load(t, object{"manifest": manifest, "modules": module(allowAfter("count(x) > 0"))})
			requireRefusal(t, runtime, tc.request(), tc.reason, tc.explanation)
		})
	}
}

// collidingObject has keys of 16 bytes with one xxHash64, the hash of OPA's strings.
// It picks the first half and solves the last round of the hash for the second.
func collidingObject(keys int) string {
	const prime1, prime2, prime4, prime5 uint64 = 11400714785074694791, 14029467366897019727, 9650029242287828579, 2870177450012600261
	inverse := func(n uint64) uint64 {
		return new(big.Int).ModInverse(new(big.Int).SetUint64(n), new(big.Int).Lsh(big.NewInt(1), 64)).Uint64()
	}
	undo1, undo2 := inverse(prime1), inverse(prime2)
	var members []string
	for n := uint64(0); len(members) < keys; n++ {
		first := 0x4040404040404040 | n&0x0f0f0f0f | n&0xf0f0f0f0<<28
		state := bits.RotateLeft64((prime5+16)^bits.RotateLeft64(first*prime2, 31)*prime1, 27)*prime1 + prime4
		second := bits.RotateLeft64(state*undo1, -31) * undo2
		if second&0x8080808080808080 == 0 {
			key, _ := json.Marshal(string(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, first), second)))
			members = append(members, string(key)+":0")
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// keyedObject has its keys in scattered order.
func keyedObject(keys int) string {
	text := []byte("{")
	for i := range keys {
		text = fmt.Appendf(text, `"%x":1,`, i*7919%keys)
	}
	return string(text[:len(text)-1]) + "}"
}

var wideObjectPolicies = []struct {
	name, rules string
	decision    wire.Decision
}{
	{"unread", `verdict := {"decision": "allow"}`, wire.Allow},
	{"read", `verdict := {"decision": "allow"} if { every n in x { n == 1 } }`, wire.Allow},
	{"one member replaced", `verdict := {"decision": "transform", "transform": {"path": "$policy_target.ff", "value": count(x)}}`, wire.Transform},
	{"rebuilt", `verdict := {"decision": "transform", "transform": {"path": "$policy_target", "value": {k: 2 | some k, _ in x}}}`, wire.Transform},
}

// Quadratic work on a million keys would take hours.
func TestAMillionKeysAreWithinTheLimits(t *testing.T) {
	for _, tc := range wideObjectPolicies {
		underCap(t, tc.name, func(t *testing.T) {
			runtime := load(t, object{"manifest": manifest, "modules": module(tc.rules), "policy_timeout_ms": timeCap.Milliseconds()})
			request := inputRequest(keyedObject(1e6))
			_, result := runtime.Evaluate(t.Context(), nil, request)
			require.Equal(t, tc.decision, result.Verdict.Decision, result.Diagnostics)
			if tc.decision == wire.Transform {
				require.Contains(t, []string{"1000000", "2"}, result.TransformedTarget.Get("ff").JSON())
			}
		})
	}
}

func BenchmarkWideObject(b *testing.B) {
	for _, tc := range wideObjectPolicies {
		for _, keys := range []int{10_000, 100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", tc.name, keys), func(b *testing.B) {
				runtime := load(b, object{"manifest": manifest, "modules": module(tc.rules), "policy_timeout_ms": timeCap.Milliseconds()})
				request := inputRequest(keyedObject(keys))
				for b.Loop() {
					_, result := runtime.Evaluate(b.Context(), nil, request)
					require.Equal(b, tc.decision, result.Verdict.Decision)
				}
			})
		}
	}
}
