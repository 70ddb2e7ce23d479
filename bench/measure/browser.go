package measure

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"github.com/splitfold/splitfold/systemtest/harness"
)

// Browser asks for the console's pages, and runs no script.
type Browser struct {
	root string
	web  http.Client
}

// SignIn returns one with a session of the server's admin.
func SignIn(ctx context.Context, server *harness.Server) (*Browser, error) {
	b := &Browser{root: server.API.URL + "/console/"}
	b.web.Jar, _ = cookiejar.New(nil) // It has no options to refuse.
	_, err := b.Get(ctx, "sign-in", url.Values{"key": {server.API.Key}, "next": {"/console/flags"}})
	return b, err
}

// Get returns a page, or as much of it as came. With a form, it posts that.
func (b *Browser) Get(ctx context.Context, path string, form url.Values, accept ...string) (string, error) {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, b.root+path, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": accept}
	response, err := b.web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(text), err
}
