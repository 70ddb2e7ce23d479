package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Freeze pauses the running server, as a stalled machine would, until Thaw.
func (s *Server) Freeze() error {
	s.log.note("SIGSTOP")
	return s.process.command.Process.Signal(syscall.SIGSTOP)
}

// Freeze pauses a running broker or store, until it is killed.
func (s *service) Freeze() error {
	s.log.note("SIGSTOP")
	return s.process.command.Process.Signal(syscall.SIGSTOP)
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw() error {
	s.log.note("SIGCONT")
	return s.process.command.Process.Signal(syscall.SIGCONT)
}

func (s *Server) cache() string { return filepath.Join(s.Data, "cache") }

// onVolume has a command run with an empty file system in memory over its cache. Nothing
// else sees that mount, and it ends with the process. It needs Linux, with user namespaces.
func (s *Server) onVolume(command *exec.Cmd) (err error) {
	if err := os.MkdirAll(s.cache(), 0o700); err != nil {
		return err
	}
	const script = `mount -t tmpfs -o size="$1" cache "$2" && shift 2 && exec "$@"`
	command.Args = append([]string{"unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, "sh", fmt.Sprint(s.Volume), s.cache()}, command.Args...)
	command.Path, err = exec.LookPath("unshare")
	return err
}

// FillVolume leaves the running server's Volume no room, until free is called.
func (s *Server) FillVolume() (free func() error, err error) {
	if s.Volume == 0 {
		return nil, errors.New("the server has no volume of its own")
	}
	s.log.note("ENOSPC")
	filler, err := os.Create(filepath.Join("/proc", fmt.Sprint(s.PID()), "root", s.cache(), "filler"))
	if err != nil {
		return nil, err
	}
	defer filler.Close()
	if _, err := filler.Write(make([]byte, s.Volume+1)); !errors.Is(err, syscall.ENOSPC) {
		return nil, errors.Join(errors.New("the volume did not fill"), err)
	}
	return func() error { return os.Remove(filler.Name()) }, nil
}
