package harness

import (
	"context"
	"fmt"
	"os/exec"
)

// service is a server other than Splitfold, over any number of starts.
type service struct {
	log     journal
	process *process
}

// start returns once ready holds.
func (s *service) start(ctx context.Context, command *exec.Cmd, ready func() bool) error {
	command.Stdout, command.Stderr = &s.log, &s.log
	s.log.note("start")
	p, err := spawn(command)
	if err != nil {
		return err
	}
	if err := p.await(ctx, ready); err != nil {
		_ = p.kill() // It may have ended by itself.
		return fmt.Errorf("starting %s: %w\n%s", command.Path, err, s.Log())
	}
	s.process = p
	return nil
}

// Kill ends the server at once, if it runs. It fails if the server had crashed.
func (s *service) Kill() error {
	p := s.process
	if s.process = nil; p == nil {
		return nil
	}
	s.log.note("SIGKILL")
	return p.kill()
}

// PID returns the id of the running process.
func (s *service) PID() int { return s.process.command.Process.Pid }

// Log returns what the server has printed.
func (s *service) Log() string { return s.log.String() }
