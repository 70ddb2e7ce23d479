package server

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	// Any connection may hold usualHeaders bytes of headers, and mostHeavy connections may hold more.
	usualHeaders, mostHeavy = 8 << 10, 1024
	// lineBytes is about what a line of headers takes in memory, beside its text.
	lineBytes = 64
)

// headerGuard bounds the memory of headers, which need no key. When too many connections hold
// large ones it closes the oldest, so that those who stall cannot keep others out.
type headerGuard struct {
	*net.TCPListener
	most  int
	mu    sync.Mutex
	heavy list.List
}

// guardedConn counts what arrives between requests.
type guardedConn struct {
	*net.TCPConn
	guard   *headerGuard
	serving atomic.Bool
	read    atomic.Int64
	place   atomic.Pointer[list.Element]
}

func (g *headerGuard) Accept() (net.Conn, error) {
	conn, err := g.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &guardedConn{TCPConn: conn, guard: g}, nil
}

func (c *guardedConn) Read(into []byte) (int, error) {
	n, err := c.TCPConn.Read(into)
	if g := c.guard; n > 0 && !c.serving.Load() && c.read.Add(int64(n)) > usualHeaders && c.place.Load() == nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		if c.place.Store(g.heavy.PushBack(c)); g.heavy.Len() > g.most {
			_ = g.heavy.Remove(g.heavy.Front()).(*guardedConn).Close() // It may be closed already.
		}
	}
	return n, err
}

func (c *guardedConn) lighten() {
	if place := c.place.Swap(nil); place != nil {
		c.guard.mu.Lock()
		defer c.guard.mu.Unlock()
		c.guard.heavy.Remove(place)
	}
}

func guarded(conn net.Conn) *guardedConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*guardedConn)
}

// guardHeaders returns the listener for a server, whose Handler and ConnState are set.
func guardHeaders(server *http.Server, listener net.Listener, most int) net.Listener {
	type key struct{}
	handler, noteState := server.Handler, server.ConnState
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, key{}, guarded(conn))
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		c := guarded(conn)
		if c.serving.Store(state == http.StateActive); state != http.StateActive {
			c.read.Store(0)
			c.lighten()
		}
		noteState(conn, state)
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// What was counted may have been the start of the body.
		if c := r.Context().Value(key{}).(*guardedConn); c.place.Load() != nil && headerBytes(r) <= usualHeaders {
			c.lighten()
		}
		handler.ServeHTTP(w, r)
	})
	return &headerGuard{TCPListener: listener.(*net.TCPListener), most: most}
}

func headerBytes(r *http.Request) int {
	size := len(r.Method) + len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + lineBytes
		}
	}
	return size
}
