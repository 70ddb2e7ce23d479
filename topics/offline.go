package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SourceGroup names the consumer group of a source's input.
func (n *Names) SourceGroup(input int32) string { return fmt.Sprintf("%s-source-%d", n.Intake, input) }

// InputOf is the inverse of SourceGroup. It returns 0 for any other group.
func (n *Names) InputOf(group string) int32 {
	input, _ := strconv.ParseInt(group[strings.LastIndexByte(group, '-')+1:], 10, 32) // What is no number fails the test below.
	if n.SourceGroup(int32(input)) != group {
		return 0
	}
	return int32(input)
}

// Groups lists the installation's groups that exist, those of deleted sources included.
func (c *Cluster) Groups(ctx context.Context) ([]string, error) {
	listed, err := c.Admin.ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the groups: %w", err)
	}
	own := []string{c.Intake, c.Fold, c.Gather, c.Definitions, c.Assignments, c.Parquet, c.Postgres}
	return slices.DeleteFunc(listed.Groups(), func(group string) bool { return !slices.Contains(own, group) && c.InputOf(group) == 0 }), nil
}

// Describe returns Kafka's own id, and the layouts of those topics that exist. Unlike
// the admin client, it never answers from a cache.
func (c *Cluster) Describe(ctx context.Context, topics ...string) (id string, _ map[string]Layout, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	answer, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return "", nil, fmt.Errorf("describing %v: %w", topics, err)
	}
	layouts := map[string]Layout{}
	for _, t := range answer.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err == nil {
			layouts[*t.Topic] = Layout{ID: kadm.TopicID(t.TopicID).String(), Partitions: len(t.Partitions)}
		} else if !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return "", nil, fmt.Errorf("describing %s: %w", *t.Topic, err)
		}
	}
	if answer.ClusterID != nil {
		id = *answer.ClusterID
	}
	return id, layouts, nil
}

// checkUnmoved keeps a process that slept through a reshard from joining in with its old idea of the shards.
func (c *Cluster) checkUnmoved(ctx context.Context) error {
	_, now, err := c.Describe(ctx, c.Batches)
	if err == nil && now[c.Batches].ID != c.Layouts[c.Batches].ID {
		err = fmt.Errorf("%s has been deleted or made anew, as by a reshard; start this process again", c.Batches)
	}
	return err
}

// Others names the other processes that are in the installation's groups.
func (c *Cluster) Others(ctx context.Context) ([]string, error) {
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, err
	}
	var described kadm.DescribedGroups
	if err := onceCoordinated(ctx, func() (err error) {
		described, err = c.Admin.DescribeGroups(ctx, append(groups, c.Offline)...)
		if failed, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(failed.Errs) > 0 {
			err = failed.Errs[0].Err
		}
		return err
	}); err != nil {
		return nil, fmt.Errorf("describing the groups: %w", err)
	}
	others := map[string]bool{}
	for _, group := range described {
		if group.Err != nil && !errors.Is(group.Err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("describing %s: %w", group.Group, group.Err)
		}
		for _, m := range group.Members {
			if m.InstanceID == nil || *m.InstanceID != c.settings.Instance {
				others[m.ClientID] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(others)), nil
}

// onceCoordinated tries until Kafka has a coordinator of groups. A new cluster, which is where
// a restore often goes, makes one only when it is first asked.
func onceCoordinated(ctx context.Context, try func() error) error {
	for {
		if err := try(); !kerr.IsRetriable(err) || Pause(ctx, 10*PollInterval) != nil {
			return err
		}
	}
}

var errRival = errors.New("another backup, restore or reshard has started, or Kafka has lost sight of this one; run it again")

// Alone calls work as the only member of the group Offline, with a context that ends if
// it stops being that. The embedded broker needs no such lock, since it is one process's.
func (c *Cluster) Alone(ctx context.Context, work func(context.Context) error) error {
	if c.settings.Embedded {
		return work(ctx)
	}
	client, err := c.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	defer c.leave(ctx, kadm.NewClient(client), c.Offline)
	var beat *kmsg.HeartbeatRequest
	if err := onceCoordinated(ctx, func() (err error) {
		beat, err = c.joinAlone(ctx, client)
		return err
	}); err != nil {
		return fmt.Errorf("joining %s: %w", c.Offline, err)
	}
	ctx, end := context.WithCancelCause(ctx)
	beating := make(chan struct{})
	go func() {
		defer close(beating)
		for Pause(ctx, time.Second) == nil {
			if answer, err := new(*beat).RequestWith(ctx, client); err == nil && answer.ErrorCode != 0 && !kerr.IsRetriable(kerr.ErrorForCode(answer.ErrorCode)) {
				end(errRival)
			}
		}
	}()
	if err = work(ctx); err != nil && errors.Is(context.Cause(ctx), errRival) {
		err = errRival
	}
	end(nil)
	<-beating
	return err
}

// RefuseOffline fails while some process is Alone.
func (c *Cluster) RefuseOffline(ctx context.Context) error {
	for !c.settings.Embedded {
		described, err := c.Admin.DescribeGroups(ctx, c.Offline)
		if err == nil {
			err = described.Error()
		}
		_, denied := errors.AsType[*kadm.AuthError](err)
		switch members := described[c.Offline].Members; {
		case len(members) > 0:
			return fmt.Errorf("%s is running a backup, a restore or a reshard; start when it has ended, or ten seconds after it was killed", members[0].ClientID)
		case err == nil || errors.Is(err, kerr.GroupIDNotFound):
			return nil
		case denied || Pause(ctx, 10*PollInterval) != nil:
			return fmt.Errorf("describing %s: %w", c.Offline, err)
		}
	}
	return nil
}

func (c *Cluster) joinAlone(ctx context.Context, client *kgo.Client) (*kmsg.HeartbeatRequest, error) {
	const timeoutMillis, protocol = 10_000, "splitfold"
	joined, err := (&kmsg.JoinGroupRequest{
		Group: c.Offline, InstanceID: &c.settings.Instance, SessionTimeoutMillis: timeoutMillis, RebalanceTimeoutMillis: timeoutMillis,
		ProtocolType: protocol, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocol, Metadata: []byte{}}},
	}).RequestWith(ctx, client)
	if err != nil {
		return nil, err
	} else if err := kerr.ErrorForCode(joined.ErrorCode); err != nil {
		return nil, err
	} else if len(joined.Members) != 1 {
		return nil, errRival
	}
	synced, err := (&kmsg.SyncGroupRequest{
		Group: c.Offline, InstanceID: &c.settings.Instance, MemberID: joined.MemberID, Generation: joined.Generation,
		ProtocolType: new(protocol), Protocol: new(protocol),
	}).RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	return &kmsg.HeartbeatRequest{Group: c.Offline, InstanceID: &c.settings.Instance, MemberID: joined.MemberID, Generation: joined.Generation},
		kerr.ErrorForCode(synced.ErrorCode)
}

// leave takes this process out of a group. A static member must leave by name, or its
// partitions wait for a time-out. If that fails, they do.
func (c *Cluster) leave(ctx context.Context, admin *kadm.Client, group string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = admin.LeaveGroup(ctx, kadm.LeaveGroup(group).InstanceIDs(c.settings.Instance))
}

// Renew deletes all groups and some topics, and returns a new connection, with those topics
// made again for that many shards. batches must be among them.
func (c *Cluster) Renew(ctx context.Context, shards int, topics []string) (*Cluster, error) {
	_, old, err := c.Describe(ctx, topics...)
	for left := old; err == nil && len(left) > 0; _, left, err = c.Describe(ctx, topics...) {
		for topic := range left {
			if _, err := c.Admin.DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return nil, fmt.Errorf("deleting %s: %w", topic, err)
			}
		}
		_ = Pause(ctx, 10*PollInterval) // The next request sees the end.
	}
	if err != nil {
		return nil, err
	}
	// The groups go second. The embedded broker stores that a topic's offsets are gone, but not that a group's are.
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		c.leave(ctx, c.Admin, group)
		if _, err := c.Admin.DeleteGroup(ctx, group); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("deleting the group %s: %w", group, err)
		}
	}
	next, err := Connect(c.settings)
	if err != nil {
		return nil, err
	}
	err = next.CreateTopics(ctx, shards)
	for topic, layout := range old {
		if err == nil && next.Layouts[topic].ID == layout.ID {
			err = fmt.Errorf("a broker still knows the old %s; run this again", topic)
		}
	}
	if err == nil && next.Shards != shards {
		err = fmt.Errorf("someone else has made %s, with %d partitions", c.Batches, next.Shards)
	}
	if err != nil {
		next.Close()
		return nil, err
	}
	return next, nil
}

// SendOld is Send for records that keep the times they had. The usual producer counts its
// time-out from a record's timestamp, and so would give these up untried.
func (c *Cluster) SendOld(ctx context.Context, records []*kgo.Record) error {
	client, err := c.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytesFn(c.batchLimit))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	var first kgo.FirstErrPromise
	for _, r := range records {
		client.Produce(ctx, r, first.Promise())
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	return first.Err()
}

// Commit sets the positions of a group that has no members.
func (c *Cluster) Commit(ctx context.Context, group, topic string, offsets map[int32]int64) error {
	var all kadm.Offsets
	for partition, offset := range offsets {
		all.AddOffset(topic, partition, offset, -1)
	}
	if err := c.Admin.CommitAllOffsets(ctx, group, all); err != nil {
		return fmt.Errorf("setting the offsets of %s: %w", group, err)
	}
	return nil
}
