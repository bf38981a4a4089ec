package service

import (
	"cmp"
	"path/filepath"
	"strings"
	"sync"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/audit"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// openMemory opens what outlives a request: the sessions and the audit.
func (r *Runtime) openMemory(c *config) (err error) {
	r.places = map[string]string{}
	for name, given := range map[string]*string{"session_store": c.SessionStore, "audit_log": c.AuditLog, "record": c.Record} {
		switch {
		case given == nil:
		// It is usually a variable that was not set.
		case *given == "":
			return fault.New(wire.ManifestInvalid, "host option %s is empty; leave it out to do without", name)
		case name == "session_store" && !session.IsDirectory(*given), name != "session_store" && !audit.IsPath(*given):
			r.places[name] = *given
		default:
			r.places[name] = absolute(*given)
		}
	}
	hasFile := c.AuditLog != nil || c.Record != nil
	switch {
	case c.HostAudit && c.AuditLog != nil:
		return fault.New(wire.ManifestInvalid, "host options audit_log and host_audit exclude each other")
	case c.AuditRequired && (!hasFile || c.HostAudit):
		return fault.New(wire.ManifestInvalid, "host option audit_required needs audit_log or record, as a file or stderr")
	}
	if r.host.Sessions, err = enforce.OpenSessions(cmp.Or(r.places["session_store"], session.InMemory), c.Limits); err != nil || !hasFile && !c.HostAudit {
		return err
	}
	if r.host.Audit, err = enforce.OpenAudit(r.places["audit_log"], r.places["record"]); err != nil {
		return err
	}
	r.host.Audit.Required, r.host.Audit.Attributes = c.AuditRequired, c.AuditAttributes
	if c.HostAudit {
		r.lines = &lineQueue{}
		r.host.Audit.Log = r.lines
	}
	return nil
}

// absolute leaves a path as it is if there is no working directory.
func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

func (r *Runtime) sessions() *enforce.Sessions {
	if r == nil {
		return nil
	}
	return r.host.Sessions
}

func (r *Runtime) storeWaits() bool { return r.sessions().Waits(sealed.Key{}) }

func (r *Runtime) audit() *enforce.Audit {
	if r == nil {
		return nil
	}
	return r.host.Audit
}

// lineQueue holds audit lines until the host takes them for its sink.
type lineQueue struct {
	mu   sync.Mutex
	text []byte
}

const maxQueuedBytes = 64 << 20

func (q *lineQueue) Write(lines []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.text) > maxQueuedBytes {
		return 0, invalid("the host has set host_audit, and does not call audit_lines")
	}
	q.text = append(q.text, lines...)
	return len(lines), nil
}

func auditLines(c call, _ value.Value) ([]byte, error) {
	var lines []string
	if q := c.lines; q != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		lines, q.text = strings.FieldsFunc(string(q.text), func(char rune) bool { return char == '\n' }), nil
	}
	return c.reply(value.Object(members{"lines": value.Strings(lines)}))
}
