package topics

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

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

// Lease returns one that is renewed until the session ends. It is called during Handler.Begin.
func (s *Session) Lease() *Lease {
	l, timeout := &Lease{session: s.ctx, endless: s.cluster.settings.Embedded}, s.cluster.sessionTimeout()
	if l.endless {
		return l
	}
	// The client does not say when its own heartbeats succeed.
	beat := kmsg.HeartbeatRequest{Group: s.group, InstanceID: &s.cluster.settings.Instance}
	beat.MemberID, beat.Generation = s.client.GroupMetadata()
	s.work.Go(func() {
		for rest := time.Duration(0); Pause(s.ctx, rest) == nil; {
			until, request := time.Now().Add(timeout*9/10), beat
			if response, err := request.RequestWith(s.ctx, s.client); err == nil && response.ErrorCode == 0 {
				l.until.Store(&until)
				rest = timeout / 5
			} else {
				rest = 10 * PollInterval
			}
		}
	})
	return l
}
