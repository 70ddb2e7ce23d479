// Package sdk is the Go client of Splitfold, and middleware for gateways.
//
// A [Client] asks which variants a unit gets, and sends events and exposures in
// batches. A [Gateway] answers for each HTTP request, mostly from a signed token
// and without a call. Neither fails an app when the server is away: units then
// get no new variants, and records wait in a bounded queue.
package sdk

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Config says how to reach the server. Only URL and Key are required.
type Config struct {
	// URL is the server's, as in http://127.0.0.1:7420.
	URL string
	// Key has the role client or server. A Gateway needs a server key.
	Key string
	// Timeout bounds Assign. The default is one second, a little more than a
	// server waits for Kafka before it answers with what it knows.
	Timeout time.Duration
	// BatchSize is how many records are sent at once, 500 by default. Fewer go
	// out after each BatchInterval, one second by default.
	BatchSize     int
	BatchInterval time.Duration
	// QueueBytes bounds the JSON of the records that the server has not yet
	// acknowledged. The default is 32 MiB.
	QueueBytes int
	// OnError hears of each failure that has no caller to return to. Records that
	// are given up come as a *LostError. It is called from any goroutine, those of
	// Track's callers among them, and must not block. By default errors go to
	// log/slog, at most one a second.
	OnError func(error)
	// TLS is for a server whose certificate a private authority signs: set its RootCAs.
	TLS *tls.Config
	// Transport replaces the client's own, TLS included.
	Transport http.RoundTripper
}

// Client is safe for concurrent use. An app needs one, and closes it at its end.
type Client struct {
	config  Config
	http    http.Client
	breaker breaker
	queue   *queue
}

// New returns a client. It makes no call, so it fails only on a wrong Config.
func New(config Config) (*Client, error) {
	switch address, err := url.Parse(config.URL); {
	case err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Host == "" || strings.ContainsAny(config.URL, "?#"):
		return nil, errors.New("splitfold: URL must be like http://127.0.0.1:7420")
	case config.Key == "" || strings.ContainsFunc(config.Key, isNotVisible):
		return nil, errors.New("splitfold: Key is empty, or holds a space, a line end or the like")
	case config.Timeout < 0 || config.BatchSize < 0 || config.BatchInterval < 0 || config.QueueBytes < 0:
		return nil, errors.New("splitfold: Timeout, BatchSize, BatchInterval and QueueBytes must not be negative")
	}
	config.URL = strings.TrimRight(config.URL, "/")
	config.Timeout = cmp.Or(config.Timeout, time.Second)
	config.BatchSize = cmp.Or(config.BatchSize, 500)
	config.BatchInterval = cmp.Or(config.BatchInterval, time.Second)
	config.QueueBytes = cmp.Or(config.QueueBytes, 32<<20)
	if config.OnError == nil {
		config.OnError = new(errorLog).add
	}
	if config.Transport == nil {
		// The default transport keeps two connections, which is too few for a busy gateway.
		config.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, TLSClientConfig: config.TLS}
	}
	c := &Client{config: config, http: http.Client{
		Transport: config.Transport,
		// Following a redirect would turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.queue = newQueue(&c.config, c.deliver)
	return c, nil
}

func isNotVisible(r rune) bool { return r <= ' ' || r > '~' }

// call makes one request, and decodes its answer. A refusal is a *ServerError.
func (c *Client) call(ctx context.Context, method, path string, header http.Header, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.config.URL+path, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("splitfold: %w", err)
	}
	if header != nil {
		request.Header = header.Clone()
	}
	request.Header.Set("Authorization", "Bearer "+c.config.Key)
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		refusal := &ServerError{Status: response.StatusCode, retryAfter: retryAfter(response.Header.Get("Retry-After"))}
		if json.Unmarshal(text, refusal) != nil || refusal.Message == "" {
			refusal.Message = http.StatusText(refusal.Status)
		}
		return refusal
	}
	if err = cmp.Or(err, json.Unmarshal(text, answer)); err != nil {
		return fmt.Errorf("%w: reading the answer of %s: %w", ErrUnavailable, path, err)
	}
	return nil
}

// retryAfter is not positive for a header that asks for no wait.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	date, _ := http.ParseTime(header) // The zero time is long past.
	return time.Until(date)
}

// pause returns early, with an error, if ctx ends.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
