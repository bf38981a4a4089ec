package annotate

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	maxReplyBytes = 1 << 20
	maxAttempts   = 4
	firstBackoff  = 200 * time.Millisecond
)

// client is shared, so that connections are reused. Only the context bounds a call.
var client = &http.Client{
	Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
	},
	// A redirect would take the credentials and the text to a place that the manifest does not name.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// service is a place that takes JSON by POST.
type service struct {
	// urls are the readings of one URL of the manifest, which differ only in path.
	urls      []*url.URL
	route     *fallback
	header    http.Header
	authorize authorizer
}

// service reaches addresses with an API key, if one is given.
func (c *config) service(addresses []*url.URL, key secret, keyHeader string) service {
	return c.authorizedService(addresses, c.keyAuthorizer(key, keyHeader))
}

func (c *config) authorizedService(addresses []*url.URL, authorize authorizer) service {
	return service{urls: addresses, route: &fallback{rejects: isNoRoute}, header: c.headers(), authorize: authorize}
}

// isNoRoute includes redirects, with which proxies answer the base of a route.
func isNoRoute(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status/100 == 3
}

// ask posts body, and returns what read makes of the reply.
func ask[Answer any](ctx context.Context, s service, body value.Value, getenv environment, read func(value.Value) (Answer, error)) (Answer, error) {
	return firstAccepted(s.route, s.urls, func(address *url.URL) (answer Answer, err error) {
		reply, err := s.post(ctx, address, body, getenv)
		if err != nil {
			return answer, err
		}
		return read(reply)
	})
}

// post retries 429 and 5xx for as long as the wait fits in ctx's deadline.
func (s service) post(ctx context.Context, address *url.URL, body value.Value, getenv environment) (value.Value, error) {
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.Multiplier = firstBackoff, 2
	deadline, _ := ctx.Deadline()
	return backoff.Retry(ctx, func() (value.Value, error) {
		response, err := s.send(ctx, address, body.JSON(), getenv)
		if err != nil {
			return value.Value{}, backoff.Permanent(err)
		}
		defer response.Body.Close()
		reply, err := readReply(response)
		switch {
		case err == nil:
			return reply, nil
		case response.StatusCode != http.StatusTooManyRequests && response.StatusCode < 500:
			return reply, backoff.Permanent(statusError{err, response.StatusCode})
		}
		return reply, errors.Join(err, retryAfter(response.Header))
	}, backoff.WithBackOff(waits), backoff.WithMaxTries(maxAttempts), backoff.WithMaxElapsedTime(time.Until(deadline)))
}

func (s service) send(ctx context.Context, address *url.URL, payload string, getenv environment) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), strings.NewReader(payload))
	if err != nil {
		return nil, failed("its URL is not valid")
	}
	request.Header, request.Host = s.header.Clone(), s.header.Get("Host")
	if err := s.authorize(request, payload, getenv); err != nil {
		return nil, err
	}
	if request.Header.Get("Idempotency-Key") == "" {
		// This sends no header, but lets net/http resend when a kept connection has gone stale.
		request.Header["Idempotency-Key"] = nil
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, networkError(err)
	}
	return response, nil
}

func readReply(response *http.Response) (value.Value, error) {
	// Reading an error's body too keeps the connection usable.
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch status := response.StatusCode; {
	case status/100 == 3:
		return value.Value{}, failed("the service answered with a redirect (HTTP %d), which is not followed; give the final URL", status)
	case status/100 != 2:
		return value.Value{}, failed("the service answered HTTP %s", strings.TrimSpace(strconv.Itoa(status)+" "+http.StatusText(status)))
	case err != nil:
		return value.Value{}, networkError(err)
	case len(text) > maxReplyBytes:
		return value.Value{}, failed("the reply is over %d bytes", maxReplyBytes)
	}
	reply, err := value.Parse(text)
	if err != nil {
		return value.Value{}, failed("the reply is not JSON in UTF-8 with unique keys")
	}
	return reply, nil
}

// retryAfter returns the wait that a reply asks for as backoff takes it, or nil.
func retryAfter(header http.Header) error {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return waitFor(wait)
	}
	if wait, err := time.ParseDuration(header.Get("Retry-After") + "s"); err == nil {
		return waitFor(wait)
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return waitFor(time.Until(date))
	}
	return nil
}

func waitFor(wait time.Duration) error {
	return &backoff.RetryAfterError{Duration: min(wait, maxTimeout)}
}

// networkError keeps only causes that cannot quote the URL or the reply.
func networkError(err error) error {
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		return fault.New(wire.AnnotationTimeout, "the connection timed out")
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return failed("%v", cause)
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failed("%v", cause)
	}
	return failed("the service closed the connection or did not answer in the URL's protocol")
}

func replyLacks(what string) error { return failed("the reply lacks %s", what) }
