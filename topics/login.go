package topics

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Login is how a connection to Kafka is secured. The zero value is plain text
// without a login.
type Login struct {
	// TLS is nil for plain text. It holds the certificate of mutual TLS.
	TLS *tls.Config
	// User and Password, if set, are for SASL. Mechanism is PLAIN if it is empty.
	Mechanism, User, Password string
}

func (l *Login) mechanism() (sasl.Mechanism, error) {
	switch strings.ToUpper(cmp.Or(l.Mechanism, sarama.SASLTypePlaintext)) {
	case sarama.SASLTypePlaintext:
		return plain.Auth{User: l.User, Pass: l.Password}.AsMechanism(), nil
	case sarama.SASLTypeSCRAMSHA256:
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha256Mechanism(), nil
	case sarama.SASLTypeSCRAMSHA512:
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha512Mechanism(), nil
	default:
		return nil, fmt.Errorf("the SASL mechanism %q is not plain, scram-sha-256 or scram-sha-512", l.Mechanism)
	}
}

// Options sets franz-go up.
func (l *Login) Options() (options []kgo.Opt, _ error) {
	if l.TLS != nil {
		options = append(options, kgo.DialTLSConfig(l.TLS))
	}
	if l.User == "" {
		return options, nil
	}
	mechanism, err := l.mechanism()
	return append(options, kgo.SASL(mechanism)), err
}

// configure sets sarama up.
func (l *Login) configure(config *sarama.Config) error {
	config.Net.TLS.Enable, config.Net.TLS.Config = l.TLS != nil, l.TLS
	if l.User == "" {
		return nil
	}
	mechanism, err := l.mechanism()
	if err != nil {
		return err
	}
	login := &config.Net.SASL
	login.Enable, login.Mechanism, login.User, login.Password = true, sarama.SASLMechanism(mechanism.Name()), l.User, l.Password
	login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &conversation{mechanism: mechanism} }
	return nil
}

// conversation lends franz-go's SCRAM to sarama, which has none.
type conversation struct {
	mechanism sasl.Mechanism
	session   sasl.Session
	done      bool
}

func (*conversation) Begin(_, _, _ string) error { return nil }

func (c *conversation) Done() bool { return c.done }

func (c *conversation) Step(challenge string) (_ string, err error) {
	var response []byte
	if c.session == nil {
		c.session, response, err = c.mechanism.Authenticate(context.Background(), "")
	} else {
		c.done, response, err = c.session.Challenge([]byte(challenge))
	}
	return string(response), err
}
