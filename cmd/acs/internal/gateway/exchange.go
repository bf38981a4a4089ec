package gateway

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/respell"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// exchange is the handling of one request.
type exchange struct {
	*gateway
	w             http.ResponseWriter
	r             *http.Request
	visit         *serve.Visit
	route, caller string

	guard   enforce.Guard
	runtime wire.Description
}

func (x *exchange) context() context.Context { return x.r.Context() }

func badRequest(format string, args ...any) error {
	return &serve.Refusal{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

// readJSON returns the body as it came and as a policy sees it.
func (x *exchange) readJSON() (text []byte, body value.Value, release func(), err error) {
	text, release, refusal := x.visit.ReadBody(x.w, x.r)
	if refusal != nil {
		return nil, body, nil, refusal
	}
	if text, body, err = proxying.ParseMended(text); err != nil || body.Kind() != value.KindObject {
		release()
		return nil, body, nil, badRequest("the body is not a JSON object that every server reads alike: %v", cmp.Or(any(err), "it is of another type"))
	}
	return text, body, release, nil
}

func (x *exchange) startGuard(sessionIDs []string, from string) error {
	if x.sessionID != "" || x.Sessions == nil {
		sessionIDs = []string{x.sessionID}
	} else if len(sessionIDs) != 1 || sessionIDs[0] == "" {
		return badRequest("the gateway has sessions on, so a request needs one %s", from)
	}
	x.guard = x.Guard(x.visit.Runtime(), x.caller, sessionIDs[0], "")
	x.runtime = x.guard.Runtime.Describe()
	x.guard.StreamRelease, x.guard.StreamHoldback, x.guard.StreamAnnotatorStep = x.release, &x.holdback, x.annotatorStep
	return nil
}

func (x *exchange) startRelay(options enforce.RelayOptions) (enforce.Relay, error) {
	guard, judgesText := x.guard, proxying.Binds(x.runtime, wire.PostModelCall, wire.Output)
	options.HoldsStream = judgesText || x.judges(x.runtime, enforce.KindTool.Points()...)
	if options.Kind = enforce.KindModel; proxying.Binds(x.runtime, wire.Input, wire.Output) {
		options.Kind = enforce.KindTurn
	}
	if !judgesText {
		guard.StreamRelease, guard.StreamHoldback = wire.ReleaseIncremental, new(0)
	}
	return enforce.StartRelay(x.context(), sealed.Key{}, guard, options)
}

func (x *exchange) relay(route judgedRoute) error {
	text, given, release, err := x.readJSON()
	if err != nil {
		return err
	}
	defer release()
	if err := cmp.Or(checkSpelling(given), x.startGuard(x.r.Header.Values(x.sessionHeader), x.sessionHeader+" header")); err != nil {
		return err
	}
	options := enforce.RelayOptions{Uncounted: route.countsTokens}
	if given.Get("stream").IsTrue() || route.countsTokens {
		options.Format = route.api.format
	}
	relay, err := x.startRelay(options)
	if err != nil {
		return err
	}
	request, err := x.judgeResults(route.api, given)
	if err != nil {
		return err
	}
	if request, err = relay.Pass(x.withRefusedCalls(request)); err != nil {
		return err
	}
	if request.Kind() != value.KindObject || request.Get("stream").IsTrue() != given.Get("stream").IsTrue() {
		relay.Fail()
		return blocked(wire.PreModelCall, wire.TransformInvalid, "a transformed request must stay an object, and stream or not as the client asked")
	}
	// A server could take another type for a form, and find other members in it.
	x.r.Header.Set("Content-Type", "application/json")
	response, err := x.send(respell.Like(text, given, request))
	if err != nil {
		relay.Fail()
		return err
	}
	defer response.Body.Close()
	amend := func(permitted value.Value) (value.Value, error) { return x.judgeCalls(route.api, request, permitted) }
	switch {
	case route.countsTokens:
		x.passOn(response)
	case response.StatusCode >= http.StatusMultipleChoices:
		relay.Fail()
		x.passOn(response)
	case options.Format != "":
		return x.relayStream(relay, response, amend, route.api)
	default:
		return x.relayWhole(relay, response, amend)
	}
	return nil
}

func (x *exchange) relayWhole(relay enforce.Relay, response *http.Response, amend func(value.Value) (value.Value, error)) error {
	text, err := io.ReadAll(io.LimitReader(response.Body, x.visit.MaxBodyBytes()+1))
	text, given, malformed := proxying.ParseMended(text)
	switch {
	case err != nil:
	case int64(len(text)) > x.visit.MaxBodyBytes():
		err = blocked(wire.PostModelCall, wire.ResourceLimitExceeded, "the response is over --max-body-bytes")
	case malformed != nil || given.Kind() != value.KindObject:
		err = &upstreamError{http.StatusBadGateway, "its response is not a JSON object that every client reads alike"}
	}
	if err != nil {
		relay.Fail()
		return err
	}
	permitted, err := relay.Pass(given)
	if err == nil {
		permitted, err = amend(permitted)
	}
	if err != nil {
		return err
	}
	x.writeJSON(response.StatusCode, respell.Like(text, given, permitted))
	return nil
}

func (x *exchange) writeJSON(status int, body []byte) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	out := x.server.Writer(x.w)
	out.WriteHeader(status)
	// A client that has gone has nothing to act on.
	_, _ = out.Write(body)
}

func (x *exchange) relayStream(relay enforce.Relay, response *http.Response, amend func(value.Value) (value.Value, error), api *api) error {
	out := x.server.Writer(x.w)
	released, err := relay.Stream(response.Body, amend)
	if err != nil {
		return err
	}
	defer released.Close()
	out.Header().Set("Content-Type", "text/event-stream")
	out.WriteHeader(response.StatusCode)
	// Clients give up on headers sooner than on text.
	if _, err = out.Write(nil); err == nil {
		_, err = io.CopyBuffer(out, released, make([]byte, 8<<10))
	}
	if err != nil {
		x.failStream(out, api.format, err)
	}
	return nil
}
