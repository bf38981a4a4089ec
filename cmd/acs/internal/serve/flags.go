package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
)

// These can hold a secret, which a command line would show to other users.
const tokenVariable, storeVariable = "ACS_SERVE_TOKEN", "ACS_SESSION_STORE"

var refusedLogin = regexp.MustCompile(`WRONGPASS|NOAUTH|NOPERM|ERR AUTH`)

// Flags are those that acs serve shares with the proxies.
type Flags struct {
	cmd    *cobra.Command
	config Config
	store  string
	host   *cli.HostFlags
	audit  *cli.AuditFlags
}

// AddFlags gives a command the flags of a listener, a policy, its sessions and its audit.
func AddFlags(cmd *cobra.Command, defaultListen string) *Flags {
	f := &Flags{cmd: cmd, host: cli.AddHostFlags(cmd), audit: cli.AddAuditFlags(cmd)}
	config, flags := &f.config, cmd.Flags()
	flags.StringVar(&config.Listen, "listen", defaultListen, "listen on `HOST:PORT`; port 0 picks a free one")
	flags.StringVar(&config.TokenFile, "token-file", "", "require a token from this `file` (or set "+tokenVariable+")")
	flags.BoolVar(&config.NoAuth, "no-auth", false, "serve beyond loopback without a token")
	flags.StringVar(&config.CertFile, "tls-cert", "", "serve HTTPS with this PEM certificate `file`")
	flags.StringVar(&config.KeyFile, "tls-key", "", "the certificate's PEM key `file`")
	flags.Int64Var(&config.MaxBodyBytes, "max-body-bytes", 0, "refuse a larger request (default: 3 times max_snapshot_bytes)")
	flags.Int64Var(&config.MaxBytesInFlight, "max-bytes-in-flight", 0, "hold this many bytes of requests at once; others wait (default: GOMEMLIMIT/16, or 512 MiB)")
	flags.IntVar(&config.MaxConcurrent, "max-concurrent", 256, "run this many requests at once, and as many at each point's annotators; others wait")
	flags.DurationVar(&config.Timeout, "timeout", time.Minute, "deny a request that takes longer, waiting included")
	flags.DurationVar(&config.StallTimeout, "stall-timeout", 10*time.Second, "drop a client that takes longer to send or read 256 KiB")
	flags.DurationVar(&config.DrainDelay, "drain-delay", 0, "on stopping, report unready for this long before closing the port")
	flags.StringVar(&f.store, "session-store", "", "keep sessions in `memory`, a directory, or at a redis:// URL (or set "+storeVariable+")")
	return f
}

// Open returns what the flags ask for, which the caller closes. args may name the manifest.
func (f *Flags) Open(args []string) (Config, error) {
	config, flags := f.config, f.cmd.Flags()
	var hasToken bool
	config.Token, hasToken = os.LookupEnv(tokenVariable)
	// An empty value is usually a secret that failed to arrive.
	if config.Listen != "" && config.TokenFile == "" && (flags.Changed("token-file") || hasToken && config.Token == "") {
		return config, errors.New("--token-file or " + tokenVariable + " is set but empty")
	}
	source, err := cli.ManifestArgument(args)
	if err != nil {
		return config, err
	}
	options, err := f.host.Options()
	if err != nil {
		return config, err
	}
	config.Load = func(ctx context.Context) (*core.Runtime, error) {
		return core.New(ctx, source, core.Options{Options: options})
	}
	config.Log = slog.New(slog.NewTextHandler(f.cmd.ErrOrStderr(), nil))
	if location, isSet := os.LookupEnv(storeVariable); isSet || flags.Changed("session-store") {
		if config.Sessions, err = enforce.OpenSessions(cmp.Or(f.store, location), options.Limits); err != nil {
			return config, err
		}
		// A store that is down may come back, and a password that is wrong will not.
		if err := config.Sessions.Check(f.cmd.Context()); err != nil && refusedLogin.MatchString(err.Error()) {
			return config, errors.Join(err, config.Close())
		} else if err != nil {
			config.Log.Error("flows that have a session are denied until their store answers", "error", err)
		}
	}
	if config.Audit, err = f.audit.Open(config.Log); err != nil {
		return config, errors.Join(err, config.Close())
	}
	return config, nil
}

// Close releases the sessions and the audit.
func (c Config) Close() error {
	if c.Sessions == nil {
		return c.Audit.Close()
	}
	return errors.Join(c.Audit.Close(), c.Sessions.Close())
}

// OnHangUp calls reload for each SIGHUP, until ctx ends. The caller calls stop.
func OnHangUp(ctx context.Context, reload func()) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for {
			select {
			case <-hangups:
				reload()
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() { signal.Stop(hangups) }
}

// Run listens, says where, and serves until a signal stops it.
func Run(cmd *cobra.Command, config Config) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)
	// A SIGHUP during the first load waits for it, since the files may have changed after they were read.
	listen := sync.OnceValues(func() (*Server, error) { return Listen(ctx, config) })
	defer OnHangUp(ctx, func() {
		if server, err := listen(); err == nil {
			// Reload logs its own failure.
			_ = server.Reload(ctx)
		}
	})()
	server, err := listen()
	if err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "listening on", server.URL())
	return server.Serve(ctx)
}
