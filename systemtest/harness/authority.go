package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Authority signs certificates, and keeps them as PEM files in a folder.
type Authority struct {
	// File holds its own certificate.
	File string

	dir  string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority makes one that nobody trusts yet.
func NewAuthority(dir string) (*Authority, error) {
	a := &Authority{dir: dir, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	var err error
	a.File, _, err = a.sign("authority", a.cert)
	return a, err
}

// Issue writes NAME.crt and NAME.key, for a host name or an address, over any earlier ones.
func (a *Authority) Issue(name, host string) (certFile, keyFile string, _ error) {
	cert := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		cert.DNSNames, cert.IPAddresses = nil, []net.IP{ip}
	}
	return a.sign(name, cert)
}

func (a *Authority) sign(name string, cert *x509.Certificate) (certFile, keyFile string, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	if a.key == nil {
		a.key = key
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	public, err := x509.CreateCertificate(rand.Reader, cert, a.cert, key.Public(), a.key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certFile, keyFile = filepath.Join(a.dir, name+".crt"), filepath.Join(a.dir, name+".key")
	return certFile, keyFile, errors.Join(err, keyErr,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}
