package serve

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/service"
)

// generation is everything that a reload replaces. A request uses only one.
type generation struct {
	loaded       *core.Runtime
	runtime      *service.Runtime
	digest       string
	maxBodyBytes int64
	// callers has each token's name, which may be empty, by its hash. It is nil if callers need no token.
	callers     map[[sha256.Size]byte]string
	certificate tls.Certificate
}

// LoadChecked reads the manifest.
func (c Config) LoadChecked(ctx context.Context) (*core.Runtime, error) {
	loaded, err := c.Load(ctx)
	if err == nil && c.Check != nil {
		err = c.Check(loaded)
	}
	return loaded, err
}

func (c Config) loadGeneration(ctx context.Context, gate *gate) (*generation, error) {
	loaded, err := c.LoadChecked(ctx)
	if err != nil {
		return nil, err
	}
	plan := loaded.Plan(sealed.Key{})
	cli.LogWarnings(c.Log, plan.Package.Warnings)
	g := &generation{
		loaded:  loaded,
		runtime: service.Wrap(loaded, service.Host{Getenv: os.Getenv, Sessions: c.Sessions, Audit: c.Audit}),
		digest:  plan.Digest,
		// The snapshot limit is on canonical JSON, and clients add escapes and white space.
		maxBodyBytes: cmp.Or(c.MaxBodyBytes, 3*int64(plan.Limits.MaxSnapshotBytes)+maxHeaderBytes),
	}
	if g.callers, err = c.readCallers(); err != nil {
		return nil, err
	}
	if c.CertFile != "" {
		if g.certificate, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile); err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	// This comes last because it changes the gate, which a failed reload must not.
	gate.govern(plan)
	return g, nil
}

// readCallers reads one token, or lines of a name and a token.
func (c Config) readCallers() (map[[sha256.Size]byte]string, error) {
	text := c.Token
	if c.TokenFile != "" {
		read, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		text = strings.TrimPrefix(string(read), "\ufeff")
	} else if text == "" {
		return nil, nil
	}
	misfit := fmt.Errorf("%s must hold one word of printable ASCII, or lines of the form NAME: TOKEN with no token twice", cmp.Or(c.TokenFile, "the token"))
	callers, lines := map[[sha256.Size]byte]string{}, strings.FieldsFunc(strings.TrimSpace(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines {
		name, token, isNamed := strings.Cut(strings.TrimSpace(line), ": ")
		if !isNamed {
			name, token = "", name
		}
		token = strings.TrimSpace(token)
		if token == "" && !isNamed {
			continue
		}
		_, isRepeated := callers[hash(token)]
		if isRepeated || name == "" && len(lines) > 1 || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, misfit
		}
		callers[hash(token)] = name
	}
	if len(callers) == 0 {
		return nil, misfit
	}
	return callers, nil
}

// Looking up a hash tells a clock nothing of the token.
func hash(token string) [sha256.Size]byte { return sha256.Sum256([]byte(token)) }
