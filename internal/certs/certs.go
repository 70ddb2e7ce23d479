// Package certs reads the certificates of TLS from PEM files, and notices when they are renewed.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// Client returns the settings of a client that trusts the authorities in a file,
// or the system's if the path is empty. serverName, if set, is what the server's
// certificate must name in place of the host that was dialled.
func Client(authorities, serverName string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: serverName}
	if authorities == "" {
		return config, nil
	}
	text, err := os.ReadFile(authorities)
	if err != nil {
		return nil, err
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", authorities)
	}
	return config, nil
}

// lookInterval is the least time between readings of a pair's files.
const lookInterval = time.Second

// Pair is a certificate and its key. It is safe for concurrent use.
type Pair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	looked  time.Time
	fault   string
}

// Load reads a pair, and fails if it cannot be used.
func Load(certFile, keyFile string, log *slog.Logger) (*Pair, error) {
	current, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	return &Pair{certFile: certFile, keyFile: keyFile, log: log, current: &current, looked: time.Now()}, nil
}

// Current returns what the files hold. While they hold no pair, as between the
// renewal of one and of the other, it returns the last that they held.
func (p *Pair) Current() *tls.Certificate {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.looked) < lookInterval {
		return p.current
	}
	p.looked = time.Now()
	next, err := tls.LoadX509KeyPair(p.certFile, p.keyFile)
	if err != nil {
		if p.fault != err.Error() {
			p.log.Warn("keeping the old certificate", "file", p.certFile, "error", err)
		}
		p.fault = err.Error()
		return p.current
	}
	if !next.Leaf.Equal(p.current.Leaf) {
		p.log.Info("using a renewed certificate", "file", p.certFile, "expires", next.Leaf.NotAfter)
	}
	p.current, p.fault = &next, ""
	return p.current
}

// Serve returns the settings of a server that shows the pair.
func (p *Pair) Serve() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.Current(), nil }}
}

// Present makes a client show the pair to servers that ask for one.
func (p *Pair) Present(client *tls.Config) {
	client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return p.Current(), nil }
}
