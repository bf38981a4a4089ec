// Package proxying has what the gateway and the MCP proxy share beyond their listener.
package proxying

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Policy says how a proxy applies its manifest.
type Policy struct {
	// Snapshot has members for every snapshot. It may be absent.
	Snapshot    value.Value
	SkipUnbound bool
	// Labels are those that a session starts with.
	Labels   []string
	Sessions *enforce.Sessions
	Audit    *enforce.Audit
}

// AddPolicyFlags returns a function that reads the flags, once they have been parsed.
func AddPolicyFlags(cmd *cobra.Command) func(serve.Config) (Policy, error) {
	flags := cmd.Flags()
	unbound := flags.String("unbound-points", "block", "with only one point of a pair bound: `block` (refuse to start) or skip the other")
	snapshotFile := flags.String("snapshot", "", "add the members of this JSON `file` to every snapshot")
	labels := flags.StringSlice("session-label", nil, "start each session with this `label` (repeatable)")
	return func(config serve.Config) (policy Policy, err error) {
		switch {
		case *unbound != "block" && *unbound != "skip":
			return policy, errors.New("--unbound-points must be block or skip")
		case config.Sessions == nil && slices.ContainsFunc([]string{"session-label", "session-id", "session-header"}, flags.Changed):
			return policy, errors.New("a flag that sets up sessions needs --session-store")
		}
		policy = Policy{SkipUnbound: *unbound == "skip", Labels: *labels, Sessions: config.Sessions, Audit: config.Audit}
		policy.Snapshot, err = readSnapshot(*snapshotFile)
		return policy, err
	}
}

func readSnapshot(name string) (value.Value, error) {
	if name == "" {
		return value.Value{}, nil
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return value.Value{}, fmt.Errorf("--snapshot: %w", err)
	}
	snapshot, err := value.Parse(bytes.TrimPrefix(text, []byte("\ufeff")))
	switch {
	case err != nil:
		return snapshot, fmt.Errorf("%s: %w", name, err)
	case snapshot.Kind() != value.KindObject || snapshot.Get("tool_call").Exists() || snapshot.Get("tool_result").Exists():
		return snapshot, fmt.Errorf("%s must be a JSON object without tool_call or tool_result", name)
	}
	return snapshot, nil
}

// Binds reports whether a manifest binds any of the points.
func Binds(runtime wire.Description, points ...wire.Point) bool {
	return slices.ContainsFunc(points, func(point wire.Point) bool {
		_, isBound := runtime.Points[point]
		return isBound
	})
}

// CheckPairs refuses a manifest that binds only one point of a kind of flow.
func (p Policy) CheckPairs(runtime wire.Description, kinds ...enforce.Kind) error {
	for _, kind := range kinds {
		for _, point := range kind.Points() {
			if !p.SkipUnbound && !Binds(runtime, point) && Binds(runtime, kind.Points()...) {
				return fmt.Errorf("the manifest does not bind %s: bind it, or leave it unjudged with --unbound-points skip", point)
			}
		}
	}
	return nil
}

// Guard returns the guard of one caller's flows, whose manifest has passed CheckPairs. The caller may be empty,
// and so may callID, which is for the audit alone.
func (p Policy) Guard(runtime enforce.Runtime, caller, sessionID, callID string) enforce.Guard {
	guard := enforce.Guard{Runtime: runtime, Snapshot: p.Snapshot, SkipUnbound: true, Sessions: p.Sessions}
	if caller != "" {
		guard.Snapshot = cmp.Or(p.Snapshot, value.Object(nil)).With("caller", value.String(caller))
	}
	if p.Sessions != nil {
		guard.Session = &enforce.Session{ID: sessionID, Tenant: caller, Labels: p.Labels}
	} else {
		sessionID = ""
	}
	guard.Audit = p.Audit.For(sealed.Key{}, caller, sessionID, callID)
	return guard
}

// Folded returns a name as a peer that ignores case reads it. Going through upper case also joins "ſ" with "s".
func Folded(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// BlockText is what a model is told of a block. Diagnostics are for the operator, so they are left out.
func BlockText(point wire.Point, verdict wire.Verdict) string {
	text := "Blocked by policy at " + string(point)
	if reason := verdict.ReasonText(); reason != "" {
		text += ": " + reason
	}
	if verdict.Message != nil && *verdict.Message != "" {
		text += "\n" + *verdict.Message
	}
	return text
}
