package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/sinks/postgres"
	"github.com/splitfold/splitfold/topics"
)

// The roles that a process can have.
const (
	RoleAPI         = "api"
	RoleIntake      = "intake"
	RoleAssignments = "assignments"
	RoleFold        = "fold"
	RoleSinks       = "sinks"
)

// Roles lists the roles.
func Roles() []string { return []string{RoleAPI, RoleIntake, RoleAssignments, RoleFold, RoleSinks} }

// Config is the settings of one process.
type Config struct {
	Data        string
	Listen      string
	KafkaListen string
	// Advertise is the URL at which other processes reach this one, if not that of Listen.
	Advertise string
	// Standby keeps the shards loaded that this process would inherit.
	Standby bool
	// SessionTimeout is how long a process may be silent before others take its partitions.
	SessionTimeout time.Duration
	// Brokers is empty for the embedded broker.
	Brokers    []string
	KafkaLogin KafkaLogin
	// Replicas is the number of copies of a new topic. Zero suits it to the cluster.
	Replicas int
	// AcceptLoss lets groups go on past messages that Kafka deleted unread.
	AcceptLoss bool
	// TLS is for HTTP. Run sets PeerTLS, with which to call other processes, if it has a certificate.
	TLS     TLSFiles
	PeerTLS *tls.Config
	// The limits on requests. KeyRate is zero for none.
	MaxRequests, KeyRate int
	RequestMemory        int64
	// Bucket and Warehouse are in the data folder if they are empty.
	Bucket, Warehouse string
	Roles             []string
	Prefix            string
	// Postgres is empty for no such sink.
	Postgres, PostgresSchema string
	// Shards counts only at the first start. Zero is DefaultShards.
	Shards       int
	HandOffBytes int
	HandOffAge   time.Duration
	// AdminKey is read from the data folder if it is empty.
	AdminKey string
	// AssignTimeout is how long an assignment waits for Kafka.
	AssignTimeout time.Duration
	// IdentitySecret, if set, makes client keys prove their user_id.
	IdentitySecret string
	// SchemaRegistry is a URL, which may hold a login, or empty.
	SchemaRegistry string
	// WatchInterval is the least time between looks at guardrails and bandits.
	WatchInterval time.Duration
	// ProfileIdle is how long a profile outlasts its unit's last record. Zero is for good.
	ProfileIdle time.Duration
	// OnDemandAfter and DropAfter are the rules of docs/retention.md, and OnDemandCache is in bytes.
	OnDemandAfter, DropAfter Ages
	OnDemandCache            int64
	// ForgetAssignmentsAfter is how long assignments outlast the deletion of their experiment. Zero is for good.
	ForgetAssignmentsAfter time.Duration
	// WebhookAllow lists the private addresses that webhooks may reach.
	WebhookAllow []netip.Prefix
	// The limits on Druid's queries. QueryMemory and QueryCache are in bytes.
	QueryTimeout            time.Duration
	QueryMemory, QueryCache int64
	QueryGroups             int
}

// DefaultShards is the number of shards of a new installation.
const DefaultShards = 8

const maxShards = 1024

// DefaultConfig returns the settings of a server without flags.
func DefaultConfig() Config {
	return Config{
		Data: datadir.Default(), Listen: "127.0.0.1:7420", KafkaListen: "127.0.0.1:9092",
		PostgresSchema: postgres.DefaultSchema, SessionTimeout: topics.DefaultSessionTimeout,
		Roles: Roles(), Prefix: topics.DefaultPrefix, HandOffBytes: 16 << 20, HandOffAge: 10 * time.Minute,
		MaxRequests: 16384, RequestMemory: 512 << 20,
		AssignTimeout: 750 * time.Millisecond, WatchInterval: 5 * time.Second,
		OnDemandCache: 10 << 30,
		QueryTimeout:  time.Minute, QueryMemory: 1 << 30, QueryCache: 64 << 20, QueryGroups: 5_000_000,
	}
}

func (c *Config) has(role string) bool { return slices.Contains(c.Roles, role) }

var validPrefix = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

func (c *Config) check() error {
	for _, role := range c.Roles {
		if !slices.Contains(Roles(), role) {
			return fmt.Errorf("--roles: %q is not one of %s", role, strings.Join(Roles(), ", "))
		}
	}
	switch {
	case len(c.Roles) == 0:
		return errors.New("--roles: a process needs at least one role")
	case !validPrefix.MatchString(c.Prefix):
		return fmt.Errorf("--prefix: %q is not up to 100 letters, digits, dots, hyphens and underscores", c.Prefix)
	case strings.ContainsAny(strings.Join(c.Brokers, ""), "@/"):
		return errors.New("--brokers: each is HOST:PORT; a login goes in --kafka-sasl, --kafka-user and --kafka-password")
	case len(c.Brokers) == 0 && (c.KafkaLogin != KafkaLogin{} || c.Replicas != 0):
		return errors.New("--replicas and the flags of Kafka's TLS and login need --brokers")
	case c.Replicas < 0 || c.Replicas > math.MaxInt16:
		return errors.New("--replicas must be 1 to the number of brokers")
	case c.MaxRequests < 1 || c.KeyRate < 0 || c.RequestMemory < 128<<20:
		return errors.New("--max-requests must be above zero, --key-rate not negative, and --request-memory at least 128 MiB")
	case c.Shards < 0 || c.Shards > maxShards:
		return fmt.Errorf("--shards: must be 1 to %d", maxShards)
	case c.HandOffBytes < 1 || c.HandOffBytes > 1<<30 || c.HandOffAge <= 0:
		return errors.New("--hand-off-bytes must be 1 byte to 1 GiB, and --hand-off-age above zero")
	case c.Standby && !c.has(RoleFold):
		return errors.New("--standby needs the role fold")
	case c.SessionTimeout < 2*time.Second || c.SessionTimeout > 5*time.Minute:
		return errors.New("--session-timeout must be 2s to 5m")
	case c.AssignTimeout <= 0 || c.WatchInterval <= 0:
		return errors.New("--assign-timeout and --watch-interval must be above zero")
	case c.QueryTimeout <= 0 || c.QueryMemory < 1<<20 || c.QueryMemory > 4<<30 || c.QueryGroups < 1 || c.QueryCache < 0:
		return errors.New("--query-timeout and --query-groups must be above zero, --query-memory 1 MiB to 4 GiB, and --query-cache not negative")
	case c.OnDemandCache < 1:
		return errors.New("--on-demand-cache must be above zero")
	case c.ForgetAssignmentsAfter != 0 && c.ForgetAssignmentsAfter < time.Second:
		return errors.New("--forget-assignments-after must be a second or more")
	case c.ProfileIdle != 0 && c.ProfileIdle < time.Second:
		return errors.New("--profile-idle must be a second or more")
	case c.IdentitySecret != "" && len(c.IdentitySecret) < 16:
		return errors.New("--identity-secret: needs at least 16 characters, or signatures could be guessed")
	case c.AdminKey != strings.TrimSpace(c.AdminKey):
		return errors.New("SPLITFOLD_ADMIN_KEY starts or ends with white space, which a header cannot carry")
	}
	return nil
}
