package systemtest

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/certs"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sdk"
	"github.com/splitfold/splitfold/systemtest/harness"
)

const doorExperiment = `experiments: [{name: door, variants: [{name: a}, {name: b}]}]`

// through returns an installation on one of the shared broker's listeners with TLS.
func through(t *testing.T, address string, flags ...string) *installation {
	s := newInstallation(t, apacheKafka)
	s.Kafka, s.Flags = &harness.Kafka{Address: address}, append(s.Flags, flags...)
	return s
}

func TestKafkaLogins(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	const password = "scram secret, with=signs"
	admin, trust := kadm.NewClient(newInstallation(t, apacheKafka).kafka()), []string{"--kafka-ca", kafkaDoors.Authority.File}
	for user, mechanism := range map[string]kadm.ScramMechanism{"short": kadm.ScramSha256, "long": kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
		check(t, errors.Join(err, altered.Error()))
	}
	cert, key, err := kafkaDoors.Authority.Issue("splitfold", "splitfold.test")
	check(t, err)
	login := func(mechanism, user, password string) []string {
		return []string{"--kafka-sasl", mechanism, "--kafka-user", user, "--kafka-password", password}
	}
	cases := []struct {
		name, address string
		flags         []string
		refusal       string
	}{
		{"PLAIN", kafkaDoors.Login, slices.Concat(trust, login("plain", harness.PlainUser, harness.PlainPassword)), ""},
		{"SCRAM-SHA-256", kafkaDoors.Login, slices.Concat(trust, login("scram-sha-256", "short", password)), ""},
		{"SCRAM-SHA-512", kafkaDoors.Login, slices.Concat(trust, login("SCRAM-SHA-512", "long", password)), ""},
		{"mutual TLS", kafkaDoors.Mutual, slices.Concat(trust, []string{"--kafka-cert", cert, "--kafka-key", key}), ""},
		{"a wrong password", kafkaDoors.Login, slices.Concat(trust, login("plain", harness.PlainUser, password)), "SASL_AUTHENTICATION_FAILED"},
		{"a login implies TLS, which checks the broker", kafkaDoors.Login, login("plain", harness.PlainUser, harness.PlainPassword), "unknown authority"},
		{"another name", kafkaDoors.Login, slices.Concat(trust, []string{"--kafka-server-name", "other.test"}), "other.test"},
		{"no certificate", kafkaDoors.Mutual, trust, "reaching Kafka"},
		{"an unknown mechanism", kafkaDoors.Login, login("gssapi", "short", password), "scram-sha-512"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := through(t, c.address, c.flags...)
			if c.refusal != "" {
				wantError(t, s.Start(s.ctx), "exit status 1", c.refusal)
			} else {
				s.start()
				// Definitions and assignments come back through sarama, and all else goes through franz-go.
				s.apply(doorExperiment)
				if s.call(http.MethodPost, "/v1/assign", s.API.Key, `{"user_id":"u"}`).figures["assignments/door/variant"] == nil {
					t.Error("the unit has no variant")
				}
				s.post(schemas.Event, oneEvent)
				s.wantEvents(1)
			}
			wantNoText(t, s.Log(), password, harness.PlainPassword)
		})
	}
}

func wantNoText(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in:\n%s", secret, text)
		}
	}
}

const serviceName = "splitfold.test"

// startWithTLS serves HTTPS with a certificate that names no address.
func (s *installation) startWithTLS(authority *harness.Authority, flags ...string) {
	s.t.Helper()
	cert, key, err := authority.Issue(filepath.Base(s.Dir), serviceName)
	check(s.t, err)
	s.Env = []string{"SPLITFOLD_TLS_CA=" + authority.File}
	s.start(append(flags, "--tls-cert", cert, "--tls-key", key)...)
	s.API.Trust(authority.File, serviceName)
}

func TestHTTPSWithARenewedCertificate(t *testing.T) {
	t.Parallel()
	authority, err := harness.NewAuthority(t.TempDir())
	check(t, err)
	s := newInstallation(t, nil)
	s.startWithTLS(authority)
	s.apply(doorExperiment)

	_, err = s.Run(s.ctx, "status")
	wantError(t, err, "is not trusted", "SPLITFOLD_TLS_SERVER_NAME")
	s.Env = []string{"SPLITFOLD_TLS_SERVER_NAME=" + serviceName}
	_, err = s.Run(s.ctx, "status")
	wantError(t, err, "unknown authority", "SPLITFOLD_TLS_CA")
	s.Env = append(s.Env, "SPLITFOLD_TLS_CA="+authority.File)
	wantText(t, s.run("get"), "door")

	trust, err := certs.Client(authority.File, serviceName)
	check(t, err)
	app, err := sdk.New(sdk.Config{URL: s.API.URL, Key: s.API.Key, TLS: trust, Timeout: patience})
	check(t, err)
	_, err = app.Assign(s.ctx, sdk.Request{Unit: sdk.Unit{UserID: "u"}})
	check(t, errors.Join(err, app.Close(s.ctx)))

	serial := func() string {
		conn, err := (&tls.Dialer{Config: trust}).DialContext(s.ctx, "tcp", strings.TrimPrefix(s.API.URL, "https://"))
		check(t, err)
		defer conn.Close()
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber.String()
	}
	first := serial()
	check(t, os.WriteFile(s.Flags[len(s.Flags)-1], []byte("half written"), 0o600))
	s.until(func() error {
		wantEqual(t, "the certificate while its key is damaged", serial(), first)
		return s.logs("keeping the old certificate")
	})
	_, _, err = authority.Issue(filepath.Base(s.Dir), serviceName)
	check(t, err)
	s.until(func() error {
		if serial() == first {
			return errors.New("the old certificate is still served")
		}
		return nil
	})
}

// logs returns an error until the server has logged something.
func (s *installation) logs(text string) error {
	if !strings.Contains(s.Log(), text) {
		return fmt.Errorf("the log lacks %q", text)
	}
	return nil
}

func TestProcessesCallEachOtherOverTLS(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	authority, err := harness.NewAuthority(t.TempDir())
	check(t, err)
	front := newInstallation(t, apacheKafka)
	back := adopt(t, front.Peer(t.TempDir()))
	front.startWithTLS(authority, "--roles", "api,intake,sinks")
	back.startWithTLS(authority, "--roles", "fold")
	front.post(schemas.Event, oneEvent)
	front.wantEvents(1)
}

func TestKeysAreListedRevokedAndHashed(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start()
		servers := []*installation{s}
		if s.Kafka != nil {
			servers = append(servers, adopt(t, s.Peer(t.TempDir())))
			servers[1].start("--roles", "intake")
		}
		await := func(key string, status int) {
			for _, server := range servers {
				server.until(func() error {
					if got := server.call(http.MethodGet, "/metrics", key, "").status; got != status {
						return fmt.Errorf("got %d, want %d", got, status)
					}
					return nil
				})
			}
		}
		key := strings.TrimSpace(s.run("keys", "create", "grafana", "--role", "read", "--rate", "1000"))
		await(key, http.StatusOK)
		listed := s.run("keys", "list")
		wantText(t, listed, "grafana", "read", "1,000/s", "by admin")
		wantNoText(t, listed+s.run("keys", "--json"), key, keys.Hash(key))
		if s.Kafka != nil {
			var stored string
			for _, r := range s.consume(s.Topics.DefinitionsTable) {
				stored += string(r.Value)
			}
			wantText(t, stored, keys.Hash(key))
			wantNoText(t, stored, key)
		}

		s.run("keys", "revoke", "grafana")
		wantEqual(t, "the key at once", s.call(http.MethodGet, "/v1/status", key, "").status, http.StatusUnauthorized)
		await(key, http.StatusUnauthorized)
		_, err := s.Run(s.ctx, "keys", "revoke", "grafana")
		wantError(t, err, `no key is named "grafana"`)
		_, err = s.Run(s.ctx, "keys", "revoke", "admin")
		wantError(t, err, "SPLITFOLD_ADMIN_KEY")

		second := strings.TrimSpace(s.run("keys", "create", "grafana", "--role", "read"))
		s.stop()
		s.start()
		await(second, http.StatusOK)
		await(key, http.StatusUnauthorized)
		var all api.Keys
		check(t, s.API.Do(s.ctx, http.MethodGet, "/v1/keys", nil, &all))
		if len(all.Keys) != 2 || all.Keys[0].RevokedBy != "admin" || !all.Keys[1].Revoked.IsZero() {
			t.Errorf("the keys are %+v", all.Keys)
		}
	})
}

// Port 0 takes no connection, so each of these fails in the way that is logged.
func TestSecretsStayOutOfLogsErrorsAndStatus(t *testing.T) {
	t.Parallel()
	const secret = "hush-7d41c9e2b0a85f36"
	for _, flags := range [][]string{
		{"--brokers", "user:" + secret + "@127.0.0.1:0"},
		{"--brokers", "127.0.0.1:0", "--kafka-password", secret},
		{"--postgres", "postgres://user:" + secret + "%zz@127.0.0.1:0/db"},
		{"--schema-registry", "htp://user:" + secret + "@127.0.0.1:0"},
		{"--bucket", "s3://key:" + secret + "@bucket/x"},
		{"--bucket", "s3://bucket/x?endpoint=http://key:" + secret + "@127.0.0.1:0"},
		{"--bucket", "s3://bucket/x?endpoint=http://127.0.0.1:0&secret=" + secret},
		{"--warehouse", "gs://key:" + secret + "@bucket/x"},
		{"--advertise", "http://user:" + secret + "@127.0.0.1:0"},
		{"--identity-secret", secret[:12]},
		{"--config", "kafka-password: {" + secret + ": 1}"},
	} {
		s := newInstallation(t, nil)
		if flags[0] == "--config" {
			flags[1] = s.file("settings.yaml", flags[1])
		}
		s.Flags, s.Env = flags, append(harness.S3Env(), "AWS_ENDPOINT_URL_S3=http://127.0.0.1:0")
		wantError(t, s.Start(s.ctx), "exit status 1")
		wantNoText(t, s.Log(), secret[:7])
	}

	s := newInstallation(t, nil)
	s.Env = []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=" + secret, "SPLITFOLD_IDENTITY_SECRET=" + secret}
	s.start("--log-level", "debug", "--log-format", "json", "--postgres", "postgres://user:"+secret+"@/db?host="+s.Dir,
		"--schema-registry", "http://user:"+secret+"@127.0.0.1:0", "--warehouse", "s3://bucket/x?region=r&endpoint=http://127.0.0.1:0")
	key := s.newKey("client")
	s.call(http.MethodGet, "/v1/projects/"+key+"/settings", "", "")
	s.call(http.MethodGet, "/v1/projects/"+secret+"/settings", secret, "")
	s.until(func() error { return errors.Join(s.logs(`"service":"postgres"`), s.logs(`"service":"parquet"`)) })
	shown := s.run("status") + s.run("status", "--json") + fmt.Sprint(s.metrics())
	s.Env = []string{"SPLITFOLD_URL=" + strings.Replace(s.API.URL, "//", "//user:"+secret+"@", 1)}
	_, err := s.Run(s.ctx, "status")
	wantError(t, err, "SPLITFOLD_KEY")
	if err := s.Stop(s.ctx); err != nil { // A sink that is trying its destination just then fails the stop.
		wantError(t, err, "exit status 1")
	}
	login, err2 := s.ClientSettings()
	check(t, err2)
	wantNoText(t, s.Log()+shown+err.Error(), secret, key, s.API.Key, login["sasl.password"])
	for line := range strings.Lines(s.Log()) {
		if !strings.HasPrefix(line, "--- ") && !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
}
