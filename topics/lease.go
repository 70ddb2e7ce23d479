package topics

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DefaultSessionTimeout is how long Kafka waits for a silent member before it
// gives its partitions to others.
const DefaultSessionTimeout = 10 * time.Second

// ErrAway reports a partition whose owner cannot answer for it just now.
var ErrAway = errors.New("is loading, or is moving to another process")

func (c *Cluster) sessionTimeout() time.Duration {
	return cmp.Or(c.settings.SessionTimeout, DefaultSessionTimeout)
}

// Lease tells a member whether its partitions are still its own. A process that was
// paused and replaced would otherwise answer queries from old data, until its next heartbeat.
type Lease struct {
	session context.Context //nolint:containedctx // A lease ends with it.
	// endless is for the embedded broker, which has no other member.
	endless bool
	until   atomic.Pointer[time.Time]
}

// Valid reports whether Kafka cannot have given the partitions away. A nil lease is not valid.
func (l *Lease) Valid() bool {
	if l == nil || l.session.Err() != nil {
		return false
	}
	until := l.until.Load()
	return l.endless || (until != nil && time.Until(*until) > 0)
}

// Await returns once the lease is valid, or fails when its session ends.
func (l *Lease) Await(ctx context.Context) error {
	for !l.Valid() {
		if err := cmp.Or(Pause(ctx, PollInterval), l.session.Err()); err != nil {
			return err
		}
	}
	return nil
}

// renew keeps a session's lease, and starts to end the session as soon as the group has moved on. The
// client would first wait for Begin and Handle, so that one slow member would hold up all others. Nor
// does it say when its own heartbeats succeed, and those can queue behind a commit.
func (m *member) renew(s *Session, client *kgo.Client) {
	c := m.cluster
	beat := kmsg.HeartbeatRequest{Group: m.group, InstanceID: &c.settings.Instance}
	beat.MemberID, beat.Generation = client.GroupMetadata()
	for rest := time.Duration(0); Pause(s.ctx, rest) == nil; {
		until, request := time.Now().Add(c.sessionTimeout()*9/10), beat
		response, err := request.RequestWith(s.ctx, c.packed) // That client sends no commits.
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		switch rest = 10 * PollInterval; {
		case err == nil:
			s.Lease.until.Store(&until)
			rest = min(time.Second, c.sessionTimeout()/5)
		case movedOn(err):
			s.cancel()
			client.ForceRebalance() // The session must not stay ended, whatever the client itself is told.
		}
	}
}

// movedOn reports whether an error says that the member must join again, which the client does by itself.
func movedOn(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration)
}

// passing reports whether a group's error is that of a coordinator which is away. The client tries again by itself.
func passing(err error) bool {
	_, ofGroup := errors.AsType[*kgo.ErrGroupSession](err)
	_, ofNetwork := errors.AsType[net.Error](err)
	return ofGroup && (ofNetwork || kerr.IsRetriable(err))
}
