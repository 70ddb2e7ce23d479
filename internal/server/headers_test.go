package server

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

func TestConnectionsThatStallInLargeHeadersMakeWay(t *testing.T) {
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	web.Config.ConnState = func(net.Conn, http.ConnState) {}
	web.Listener = guardHeaders(web.Config, web.Listener, 2)
	web.Start()
	t.Cleanup(web.Close)
	large, ended := "GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\nCookie: "+strings.Repeat("c", 2*usualHeaders), make(chan string, 6)
	send := func(text string) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", web.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, text) // The read tells.
		go func() {
			answer, err := io.ReadAll(conn)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				answer = []byte("it was left open")
			}
			ended <- string(answer)
		}()
	}
	for range 5 {
		send(large)
	}
	for range 3 {
		if answer := <-ended; answer != "" {
			t.Fatal(answer)
		}
	}
	send(large + "\r\n\r\n")
	if answers := <-ended + <-ended; !strings.Contains(answers, "200 OK") || strings.Contains(answers, "left open") {
		t.Errorf("a whole request, and the one that made way for it, got %q", answers)
	}
}

func TestAShortAdminKeyIsWarnedOfBeyondLoopback(t *testing.T) {
	for _, c := range []struct {
		key  string
		ip   net.IP
		warn bool
	}{{"k", net.IPv4zero, true}, {"k", net.IPv6loopback, false}, {strings.Repeat("k", 16), net.IPv4zero, false}} {
		var log bytes.Buffer
		s := &server{config: Config{AdminKey: c.key}, log: slog.New(slog.NewTextHandler(&log, nil)), web: &web{address: &net.TCPAddr{IP: c.ip}}}
		if s.warnOfShortKey(); (log.Len() > 0) != c.warn {
			t.Errorf("%+v: %q", c, log.String())
		}
	}
}
