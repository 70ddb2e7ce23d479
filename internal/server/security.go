package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"

	"github.com/splitfold/splitfold/internal/certs"
	"github.com/splitfold/splitfold/topics"
)

// TLSFiles names the PEM files of one end of TLS. Each may be empty.
type TLSFiles struct {
	// Cert and Key are what this process shows, and CA is whom it trusts.
	Cert, Key, CA string
	// ServerName is what the other end's certificate must name, if not its host.
	ServerName string
}

// load returns a nil pair if there is no certificate. flag starts the names of the flags.
func (f TLSFiles) load(flag string, log *slog.Logger) (pair *certs.Pair, trust *tls.Config, err error) {
	if (f.Cert == "") != (f.Key == "") {
		return nil, nil, fmt.Errorf("%s-cert and %[1]s-key go together", flag)
	}
	if trust, err = certs.Client(f.CA, f.ServerName); err != nil {
		return nil, nil, fmt.Errorf("%s-ca: %w", flag, err)
	}
	if f.Cert != "" {
		if pair, err = certs.Load(f.Cert, f.Key, log); err != nil {
			return nil, nil, fmt.Errorf("%s-cert and %[1]s-key: %w", flag, err)
		}
	}
	return pair, trust, nil
}

// KafkaLogin says how to secure the connections to Config.Brokers.
type KafkaLogin struct {
	TLSFiles
	// TLS, if nil, is on as soon as anything else here is set.
	TLS                       *bool
	Mechanism, User, Password string
}

// Load reads the files, and returns the one setting of both Kafka clients.
func (k KafkaLogin) Load(log *slog.Logger) (topics.Login, error) {
	login := topics.Login{Mechanism: k.Mechanism, User: k.User, Password: k.Password}
	if (k.User == "") != (k.Password == "") || (k.User == "") != (k.Mechanism == "") {
		return login, errors.New("--kafka-sasl, --kafka-user and --kafka-password go together")
	}
	if k.TLS != nil && !*k.TLS && k.TLSFiles != (TLSFiles{}) {
		return login, errors.New("--kafka-tls=false leaves no use for --kafka-ca, --kafka-cert, --kafka-key or --kafka-server-name")
	}
	if k == (KafkaLogin{}) || (k.TLS != nil && !*k.TLS) {
		return login, nil
	}
	pair, trust, err := k.load("--kafka", log)
	if login.TLS = trust; pair != nil {
		pair.Present(trust)
	}
	return login, err
}

// loadCertificate reads the certificate of HTTP, if there is one, and sets PeerTLS.
func (s *server) loadCertificate() (err error) {
	files := s.config.TLS
	var trust *tls.Config
	if s.certificate, trust, err = files.load("--tls", s.log); err != nil || s.certificate == nil {
		return err
	}
	// Processes call each other by address, and normally share one certificate.
	own := s.certificate.Current().Leaf
	if len(own.DNSNames) > 0 {
		trust.ServerName = cmp.Or(files.ServerName, own.DNSNames[0])
	}
	if files.CA == "" {
		if trust.RootCAs, err = x509.SystemCertPool(); err != nil {
			return fmt.Errorf("reading the system's certificates: %w", err)
		}
		trust.RootCAs.AddCert(own)
	}
	s.config.PeerTLS = cmp.Or(s.config.PeerTLS, trust)
	return nil
}

// warnOfShortKey refuses none, since people try the product with them.
func (s *server) warnOfShortKey() {
	if len(s.config.AdminKey) < 16 && !s.web.address.IP.IsLoopback() {
		s.log.Warn("the admin key has fewer than 16 characters, and other machines can try to guess it; set SPLITFOLD_ADMIN_KEY to a long random one")
	}
}
