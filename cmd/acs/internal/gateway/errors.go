package gateway

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

type object = map[string]value.Value

// problem is an error as a client is told it.
type problem struct {
	status        int
	code, message string
}

func blocked(point wire.Point, reason, detail string) *enforce.BlockedError {
	return &enforce.BlockedError{Point: point, Result: fault.Denial(fault.New(reason, "%s", detail))}
}

// explain also tells the operator what the client is not told.
func (x *exchange) explain(err error) problem {
	if failure, isOurs := errors.AsType[*wire.Error](err); isOurs {
		err = &enforce.BlockedError{Point: wire.PostModelCall, Result: fault.Denial(failure)}
	}
	if block, isBlock := errors.AsType[*enforce.BlockedError](err); isBlock {
		if block.Point == wire.PostModelCall && block.Result.Verdict.ReasonText() == wire.StreamingUnsupported {
			return problem{http.StatusBadGateway, "upstream_failed", "acs gateway: the provider's stream is cut short or cannot be judged. " + x.blockText(block)}
		}
		// Providers refuse content with 400. Agents take a 403 for a bad key, and try again.
		return problem{http.StatusBadRequest, "blocked_by_policy", x.blockText(block)}
	}
	if refusal, isRefusal := errors.AsType[*serve.Refusal](err); isRefusal {
		return problem{refusal.Status, "refused_by_gateway", "acs gateway: " + refusal.Message}
	}
	if failure, isUpstream := errors.AsType[*upstreamError](err); isUpstream && x.context().Err() == nil {
		x.log.Warn(failure.Error())
		return problem{failure.status, "upstream_failed", "acs gateway: " + failure.Error()}
	}
	return problem{http.StatusServiceUnavailable, "cut_short", "acs gateway: the call was cut short"}
}

func (x *exchange) blockText(block *enforce.BlockedError) string {
	verdict := block.Result.Verdict
	for _, diagnostic := range block.Result.Diagnostics {
		x.log.Warn("blocked", "intervention_point", block.Point, "error", diagnostic.String())
	}
	// A policy can build its reason and message from the text that it withholds.
	if block.Point == wire.PostModelCall || block.Point == wire.Output {
		verdict.Reason, _ = telemetry.Classify(verdict.Reason)
		verdict.Message = nil
	}
	if verdict.Decision == wire.Escalate {
		return proxying.BlockText(block.Point, verdict) + "\nIt needs approval, and a gateway has nobody to ask."
	}
	return proxying.BlockText(block.Point, verdict)
}

func (x *exchange) speaksAnthropic() bool {
	return strings.HasPrefix(x.route, "/messages") || x.r.Header.Get("Anthropic-Version") != ""
}

// Both providers have these types, or take any.
var errorTypes = map[int]string{
	http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error",
	http.StatusNotFound: "not_found_error", http.StatusRequestEntityTooLarge: "request_too_large",
}

// fail answers with an error in the provider's format.
func (x *exchange) fail(err error) {
	p := x.explain(err)
	kind, isKnown := errorTypes[p.status]
	if !isKnown && p.status >= http.StatusInternalServerError {
		kind = "api_error"
	} else if !isKnown {
		kind = "invalid_request_error"
	}
	members := object{"type": value.String(kind), "code": value.String(p.code), "message": value.String(p.message), "param": value.Null()}
	body := object{"error": value.Object(members)}
	if x.speaksAnthropic() {
		body["type"] = value.String("error")
	}
	x.w.Header().Del("Content-Encoding")
	if p.status == http.StatusBadRequest {
		x.w.Header().Set("X-Should-Retry", "false")
	}
	text := []byte(value.Object(body).JSON())
	if _, isRefusal := errors.AsType[*serve.Refusal](err); isRefusal {
		x.server.Refuse(x.w, x.r, p.status, text)
	} else {
		x.writeJSON(p.status, text)
	}
}

// failStream ends a stream that has begun with an event for which clients raise an error.
func (x *exchange) failStream(out io.Writer, format wire.StreamFormat, err error) {
	p := x.explain(err)
	// The machine has written the event of its own block.
	if _, isBlock := errors.AsType[*enforce.BlockedError](err); !isBlock {
		_, _ = out.Write(append([]byte("\n\n"), stream.Outage(format, p.code, p.message).SSE...))
	}
}
