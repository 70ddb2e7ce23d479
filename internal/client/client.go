// Package client calls the HTTP API on behalf of the commands.
package client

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
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/certs"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// patience is how long a call goes on trying while the server says to.
const patience = 30 * time.Second

// Client is safe for concurrent use. A refusal is returned as an *api.Error.
type Client struct {
	URL, Key string

	// web is nil until Trust, and untrusting says why that failed.
	web        *http.Client
	untrusting error
}

// Trust has the client accept the authorities in a PEM file in place of the system's,
// and a name in place of the URL's host. Each may be empty. Calls report a failure.
func (c *Client) Trust(authorities, serverName string) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, c.untrusting = certs.Client(authorities, serverName)
	c.web = &http.Client{Transport: transport}
}

// Do sends a body, if any, and decodes the answer into out, if any; a Writer
// gets it as it is. It tries again after 503 and 429, so what it sends must be
// harmless to repeat.
func (c *Client) Do(ctx context.Context, method, path string, body []byte, out any) error {
	start := time.Now()
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, 2*time.Second) {
		err := c.once(ctx, method, path, body, out)
		refusal, _ := errors.AsType[*api.Error](err)
		again := refusal != nil && (refusal.Status == http.StatusServiceUnavailable || refusal.Status == http.StatusTooManyRequests)
		if !again || time.Since(start) > patience || topics.Pause(ctx, delay) != nil {
			return err
		}
	}
}

func (c *Client) once(ctx context.Context, method, path string, body []byte, out any) error {
	if c.untrusting != nil {
		return fmt.Errorf("SPLITFOLD_TLS_CA: %w", c.untrusting)
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil || strings.Contains(c.URL, "@") { // The URL is not repeated, since it may hold a secret.
		return errors.New("SPLITFOLD_URL must be like https://HOST:PORT; the key goes in SPLITFOLD_KEY")
	}
	request.Header.Set("Authorization", "Bearer "+c.Key)
	response, err := cmp.Or(c.web, http.DefaultClient).Do(request)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not trusted (set SPLITFOLD_TLS_CA or SPLITFOLD_TLS_SERVER_NAME): %w", c.URL, untrusted.Err)
	} else if err != nil {
		return fmt.Errorf("no server answers at %s (start one with splitfold serve, or set SPLITFOLD_URL): %w", c.URL, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if file, ok := out.(io.Writer); ok && response.StatusCode == http.StatusOK {
		_, err := io.Copy(file, response.Body)
		return err
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("reading the server's answer: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		refusal := &api.Error{Status: response.StatusCode}
		if json.Unmarshal(answer, refusal) != nil || refusal.Message == "" {
			refusal.Message = fmt.Sprintf("%s answered %s", c.URL, response.Status)
		} else if refusal.Status == http.StatusUnauthorized {
			refusal.Message = fmt.Sprintf("%s does not know the key; set SPLITFOLD_KEY to one of its keys", c.URL)
		}
		return refusal
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(answer, out)
}

// Send posts records of one kind.
func (c *Client) Send(ctx context.Context, kind schemas.Kind, body []byte) (*pipeline.Receipt, error) {
	receipt := new(pipeline.Receipt)
	return receipt, c.Do(ctx, http.MethodPost, "/v1/"+kind.String(), body, receipt)
}

// Sync waits until all that was sent shows in results and, with sinks, in the warehouse.
func (c *Client) Sync(ctx context.Context, sinks bool) error {
	return c.Do(ctx, http.MethodPost, fmt.Sprint("/v1/sync?sinks=", sinks), nil, nil)
}

// Apply applies a document of YAML or JSON.
func (c *Client) Apply(ctx context.Context, document []byte, dryRun bool) (*api.Applied, error) {
	applied := new(api.Applied)
	return applied, c.Do(ctx, http.MethodPost, fmt.Sprint("/v1/apply?dry_run=", dryRun), document, applied)
}

// ExperimentPath returns the route of an experiment's results, plan or units.
func ExperimentPath(experiment, what string) string {
	return "/v1/experiments/" + url.PathEscape(experiment) + "/" + what
}

// ResultsPath returns the route of an experiment's results.
func ResultsPath(experiment string) string { return ExperimentPath(experiment, "results") }

// Results reads an experiment out.
func (c *Client) Results(ctx context.Context, experiment string) (*readout.Results, error) {
	results := new(readout.Results)
	return results, c.Do(ctx, http.MethodGet, ResultsPath(experiment), nil, results)
}

// Status returns the state of the installation.
func (c *Client) Status(ctx context.Context) (*pipeline.Status, error) {
	status := new(pipeline.Status)
	return status, c.Do(ctx, http.MethodGet, "/v1/status", nil, status)
}
