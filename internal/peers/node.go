// Package peers is how the processes of an installation call each other: over
// HTTP/2 on their ordinary ports, in CBOR, with tokens made from a shared secret. Every
// call only reads, so any may be made again.
package peers

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/splitfold/splitfold/topics"
)

// prefix changes with any change to what calls carry or mean. Processes that differ in
// it refuse each other's calls, and never merge what they would compute differently.
const prefix = "/peers/1/"

// A peer that is silent for pingAfter is pinged, and given up after pingTimeout more.
// That is what ends a call to a frozen process, however long the work may take.
const pingAfter, pingTimeout = time.Second, 2 * time.Second

// Node is one process's end of all calls.
type Node struct {
	contact, token string
	secret         []byte
	transport      *http.Transport
	handlers       map[string]func(context.Context, *Stream) error
	causes         []error
}

// NewContact returns the contact of a process that is reached at a URL. It is new at each
// start, so whoever takes over an old address gets tokens that are good for nothing.
func NewContact(url string) string { return strings.TrimSuffix(url, "/") + "#" + rand.Text()[:12] }

// URLOf returns the URL in a contact.
func URLOf(contact string) string {
	url, _, _ := strings.Cut(contact, "#")
	return url
}

// NewNode returns a node that answers nothing yet. Errors that wrap one of the
// causes, or topics.ErrAway, still do after they have crossed to the caller.
func NewNode(contact string, secret []byte, trust *tls.Config, causes ...error) *Node {
	n := &Node{contact: contact, secret: secret, causes: append([]error{topics.ErrAway}, causes...), handlers: map[string]func(context.Context, *Stream) error{}}
	n.token, n.transport = n.tokenFor(contact), &http.Transport{
		DialContext: (&net.Dialer{Timeout: pingTimeout}).DialContext, TLSClientConfig: trust, TLSHandshakeTimeout: pingTimeout,
		IdleConnTimeout: time.Minute, DisableCompression: true, Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
	n.transport.Protocols.SetHTTP2(true)
	n.transport.Protocols.SetUnencryptedHTTP2(true)
	return n
}

// Close ends the connections that are idle.
func (n *Node) Close() { n.transport.CloseIdleConnections() }

func (n *Node) tokenFor(contact string) string {
	mac := hmac.New(sha256.New, n.secret)
	_, _ = io.WriteString(mac, contact) // A hash never fails.
	return "Peer " + hex.EncodeToString(mac.Sum(nil))
}

// HandleStream answers the calls of a name. It must precede Ahead.
func (n *Node) HandleStream(name string, handle func(context.Context, *Stream) error) {
	n.handlers[prefix+name] = handle
}

// Handle is HandleStream for one question and its answer.
func Handle[Q, A any](n *Node, name string, answer func(context.Context, *Q) (A, error)) {
	n.HandleStream(name, func(ctx context.Context, s *Stream) error {
		question := new(Q)
		if err := s.Receive(question); err != nil {
			return err
		}
		a, err := answer(ctx, question)
		if err != nil {
			return err
		}
		return s.Send(a)
	})
}

// Prepare gives a server the protocols that peers speak.
func Prepare(web *http.Server) {
	web.Protocols = new(http.Protocols)
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	// A caller that freezes must let go of the snapshots that it has pinned.
	web.HTTP2 = &http.HTTP2Config{SendPingTimeout: 5 * pingAfter, PingTimeout: 2 * pingTimeout}
}

// Ahead answers peers ahead of a handler, which gets every request without this node's token.
func (n *Node) Ahead(public http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/peers/") && hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(n.token)) {
			n.answer(w, r)
		} else {
			public.ServeHTTP(w, r)
		}
	})
}

func (n *Node) answer(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	// The caller sets the time, by hanging up. HTTP/2 can always do these.
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{})
	s := &Stream{node: n, in: r.Body, out: w, flush: control.Flush}
	err := fmt.Errorf("%s runs another release, and takes no call %s; finish the upgrade", URLOf(n.contact), r.URL.Path)
	if handle := n.handlers[r.URL.Path]; handle != nil {
		err = handle(r.Context(), s)
	}
	_ = s.write(endFrame, n.faultOf(err)) // The caller has gone.
}
