package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// The login of SASL PLAIN. Users of SCRAM are made through the broker's API.
const (
	PlainUser     = "plain-user"
	PlainPassword = "plain-secret-4f1c"
)

const secureSettings = `
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,LOGIN:SASL_SSL,MUTUAL:SSL
ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.mutual.ssl.client.auth=required
listener.name.login.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.login.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s="%s";
listener.name.login.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.login.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`

// Doors are a broker's listeners with TLS.
type Doors struct {
	// Login asks for SASL, and Mutual for a certificate of the Authority.
	Login, Mutual string
	Authority     *Authority
}

// Secure adds those listeners to a broker that has not been started.
func (k *Kafka) Secure() (*Doors, error) {
	dir := filepath.Dir(k.settings)
	addresses, err := freeAddresses(2)
	authority, authorityErr := NewAuthority(dir)
	if err := errors.Join(err, authorityErr); err != nil {
		return nil, err
	}
	certFile, keyFile, err := authority.Issue("broker", "127.0.0.1")
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	settings, settingsErr := os.ReadFile(k.settings)
	if err := errors.Join(err, certErr, keyErr, settingsErr); err != nil {
		return nil, err
	}
	store := filepath.Join(dir, "broker.pem")
	settings = regexp.MustCompile(`(?m)^(advertised\.)?listeners=.*`).ReplaceAll(settings, fmt.Appendf(nil, "$0,LOGIN://%s,MUTUAL://%s", addresses[0], addresses[1]))
	settings = fmt.Appendf(settings, secureSettings, store, authority.File, PlainUser, PlainPassword)
	return &Doors{addresses[0], addresses[1], authority}, errors.Join(os.WriteFile(store, append(key, cert...), 0o600), os.WriteFile(k.settings, settings, 0o600))
}
