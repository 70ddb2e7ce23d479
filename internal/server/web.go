package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/peers"
)

const (
	// drainTimeout is how long a stop waits for requests under way.
	drainTimeout = 5 * time.Second
	// connectionsPerRequest leaves room for connections that are idle.
	connectionsPerRequest = 4
)

// web is the HTTP server. It answers the probes from the first moment, while
// Kafka and the bucket may still be away.
type web struct {
	address *net.TCPAddr
	// scheme is http or https, and url is how this machine reaches the server.
	scheme, url string

	server      http.Server
	handler     atomic.Pointer[http.Handler]
	connections atomic.Int64
	// ended closes once err says why it no longer serves.
	ended chan struct{}
	err   error
}

func (s *server) listen(ctx context.Context) (*web, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.config.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen (choose another --listen): %w", err)
	}
	w := &web{address: listener.Addr().(*net.TCPAddr), scheme: "http", ended: make(chan struct{})}
	w.handle(api.Starting())
	w.server = http.Server{
		Handler:           http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { (*w.handler.Load()).ServeHTTP(rw, r) }),
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: api.TransferGrace, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				w.connections.Add(-1)
			} else if state == http.StateNew && w.connections.Add(1) > connectionsPerRequest*int64(s.config.MaxRequests) {
				_ = conn.Close() // Its caller tries again, or another process.
			}
		},
	}
	peers.Prepare(&w.server)
	listener = guardHeaders(&w.server, listener, mostHeavy)
	serve := w.server.Serve
	if s.certificate != nil {
		w.scheme, w.server.TLSConfig = "https", s.certificate.Serve()
		serve = func(l net.Listener) error { return w.server.ServeTLS(l, "", "") }
	}
	if w.url, err = s.dir.Advertise(w.scheme, w.address); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	go func() {
		defer close(w.ended)
		w.err = serve(listener)
	}()
	return w, nil
}

func (w *web) handle(handler http.Handler) { w.handler.Store(&handler) }

// stop lets the requests under way finish. It may be called again.
func (w *web) stop() error {
	draining, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if w.server.Shutdown(draining) != nil {
		_ = w.server.Close() // Their callers see a broken connection, and send again.
	}
	if <-w.ended; !errors.Is(w.err, http.ErrServerClosed) {
		return w.err
	}
	return nil
}
