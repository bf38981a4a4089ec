package gateway

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/cmd/acs/internal/serve"
)

// upstreamError is a provider that gave no answer to pass on.
type upstreamError struct {
	status int
	cause  string
}

func (e *upstreamError) Error() string { return "the provider did not answer: " + e.cause }

func upstreamFailure(ctx context.Context, err error) *upstreamError {
	if context.Cause(ctx) == os.ErrDeadlineExceeded { //nolint:errorlint // It is the very cause that send gives.
		return &upstreamError{http.StatusGatewayTimeout, "it was silent for longer than --upstream-timeout"}
	}
	return &upstreamError{http.StatusBadGateway, proxying.Cause(err)}
}

// send makes the client's request, with this body, to the provider. The response's headers go on to the client.
func (x *exchange) send(body []byte) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(x.r.Context())
	request, err := http.NewRequestWithContext(ctx, x.r.Method, x.target(), bytes.NewReader(body))
	if err != nil {
		cancel(nil)
		return nil, &serve.Refusal{Status: http.StatusBadRequest, Message: "the request's query is malformed"}
	}
	proxying.CopyHeaders(request.Header, x.r.Header)
	x.setKey(request.Header)
	watched := &watchedBody{ctx: ctx, cancel: cancel, patience: x.patience}
	watched.silence = time.AfterFunc(x.patience, func() { cancel(os.ErrDeadlineExceeded) })
	response, err := x.transport.RoundTrip(request)
	if watched.silence.Stop(); err != nil {
		defer cancel(nil)
		return nil, upstreamFailure(ctx, err)
	}
	watched.source, response.Body = response.Body, watched
	// A client would follow a redirect around the gateway.
	if status := response.StatusCode; status < 200 || status/100 == 3 && status != http.StatusNotModified {
		_ = watched.Close()
		return nil, &upstreamError{http.StatusBadGateway, "it sent a redirect, which the gateway does not follow; check --upstream"}
	}
	proxying.CopyHeaders(x.w.Header(), response.Header)
	return response, nil
}

func (x *exchange) target() string {
	target, base := *x.upstream, strings.TrimSuffix(x.upstream.Path, "/")
	if target.RawPath, target.Path = "", base+x.r.URL.Path; strings.HasSuffix(base, "/v1") {
		target.Path = base + x.route
	}
	target.RawQuery = strings.Trim(target.RawQuery+"&"+x.r.URL.RawQuery, "&")
	return target.String()
}

// setKey keeps the gateway's token from the provider.
func (x *exchange) setKey(header http.Header) {
	if x.upstreamKey != "" || x.visit.HasToken && x.r.Header.Get(serve.TokenHeader) == "" {
		for _, name := range keyHeaders {
			header.Del(name)
		}
	}
	switch {
	case x.upstreamKey == "":
	case x.speaksAnthropic():
		header.Set("X-Api-Key", x.upstreamKey)
	default:
		header.Set("Authorization", "Bearer "+x.upstreamKey)
	}
}

// watchedBody fails with an *upstreamError, also if one read takes too long. A slow client does not count.
type watchedBody struct {
	source   io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	silence  *time.Timer
	patience time.Duration
}

func (b *watchedBody) Read(into []byte) (int, error) {
	b.silence.Reset(b.patience)
	size, err := b.source.Read(into)
	if b.silence.Stop(); err != nil && err != io.EOF {
		return size, upstreamFailure(b.ctx, err)
	}
	return size, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.source.Close()
}

func (x *exchange) passUnjudged(body []byte) error {
	response, err := x.send(body)
	if err == nil {
		x.passOn(response)
	}
	return err
}

func (x *exchange) passOn(response *http.Response) {
	defer response.Body.Close()
	x.w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(x.server.Writer(x.w), response.Body); err != nil {
		// Otherwise the client would take a part for the whole.
		panic(http.ErrAbortHandler)
	}
}
