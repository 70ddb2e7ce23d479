package server

import (
	"context"
	"fmt"
	"net/http"
	"os"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/console"
	"github.com/splitfold/splitfold/internal/console/session"
	"github.com/splitfold/splitfold/internal/overview"
)

func (s *server) assembleConsole(ctx context.Context) error {
	s.overview = overview.New(s.pipeline.Definitions.Current, s.pipeline.Results)
	if !s.config.has(RoleAPI) {
		return nil
	}
	secret, err := sharedSecret(ctx, s.bucket, "console.secret")
	if err != nil {
		return err
	}
	s.sessions = session.NewKeeper(secret, s.bucket, s.keys)
	// A key that is given is given to every server, and must be retired by giving another.
	var generated string
	if s.ownKey {
		generated = s.config.AdminKey
	}
	host, _ := os.Hostname() // The folder tells servers apart without it.
	if err := s.sessions.Vouch(ctx, host+"\n"+s.dir.Path, generated); err != nil {
		return fmt.Errorf("the console's notes in the bucket: %w", err)
	}
	return nil
}

// withConsole returns the handler of the API, and of the console in a process that has one.
func (s *server) withConsole(routes *api.API) http.Handler {
	if s.sessions == nil {
		return routes.Handler()
	}
	pages := &console.Console{
		Pipeline: s.pipeline, Overview: s.overview, Serving: s.serving, Analytics: s.analytics,
		DeadLetters: routes.DeadLetters, Sessions: s.sessions, Log: s.log, Stopping: routes.Stopping, Limits: routes,
	}
	return pages.Before(routes.Handler())
}

// withLink adds the link that signs in to the console.
func (s *server) withLink(running Running) Running {
	if s.sessions != nil {
		path, _ := s.sessions.Link(running.AdminKey)
		running.Console = running.URL + path
	}
	return running
}
