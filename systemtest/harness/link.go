package harness

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Link carries connections to a server on loopback, and can fail as a network does.
type Link struct {
	Address string
	// While Cut is set, a connection breaks at its next bytes. While Deaf is, it breaks only
	// at the server's, so a request takes effect and its sender never learns of it.
	Cut, Deaf atomic.Bool

	listener net.Listener
	stop     context.CancelFunc
	work     sync.WaitGroup
}

// NewLink returns a link that works.
func NewLink(target string) (*Link, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Link{Address: listener.Addr().String(), listener: listener, stop: stop}
	l.work.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.work.Go(func() { l.carry(ctx, near, target) })
		}
	})
	return l, nil
}

func (l *Link) carry(ctx context.Context, near net.Conn, target string) {
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	ctx, broken := context.WithCancel(ctx)
	pass := func(to, from net.Conn, fails func() bool) {
		defer broken()
		_, _ = io.Copy(valve{to, fails}, from) // However it ends, the connection is over.
	}
	l.work.Go(func() { pass(far, near, l.Cut.Load) })
	l.work.Go(func() { pass(near, far, func() bool { return l.Cut.Load() || l.Deaf.Load() }) })
	<-ctx.Done()
}

type valve struct {
	to    io.Writer
	fails func() bool
}

func (v valve) Write(p []byte) (int, error) {
	if v.fails() {
		return 0, net.ErrClosed
	}
	return v.to.Write(p)
}

// Close ends all connections.
func (l *Link) Close() error {
	l.stop()
	defer l.work.Wait()
	return l.listener.Close()
}
