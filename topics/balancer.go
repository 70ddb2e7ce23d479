package topics

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// balancer deals out the partitions of one topic. They stay with their member
// wherever an even spread allows. It also tells each member which it would inherit
// if any one other died, and keeps its word, so that standbys load the right shards.
//
// Only the client's group goroutine calls it.
type balancer struct {
	topic string
	uses  func(topic string, partition int32) bool
	// held outlasts the client's own list, which is emptied for a rebalance.
	held       []int32
	generation int32
	inherits   atomic.Pointer[[]int32]
}

func (*balancer) ProtocolName() string { return "splitfold-sticky" }
func (*balancer) IsCooperative() bool  { return false }

func (b *balancer) JoinGroupMetadata(topics []string, _ map[string][]int32, generation int32) []byte {
	b.generation = max(b.generation, generation) // That of a member that was expelled is reset.
	metadata := kmsg.ConsumerMemberMetadata{
		Version: 2, Topics: topics, Generation: b.generation,
		OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: b.topic, Partitions: b.held}},
	}
	return metadata.AppendTo(nil)
}

func (b *balancer) ParseSyncAssignment(data []byte) (map[string][]int32, error) {
	var assignment kmsg.ConsumerMemberAssignment
	var inherits []int32
	if err := assignment.ReadFrom(data); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(assignment.UserData, &inherits); err != nil {
		return nil, err
	}
	claims, err := kgo.ParseConsumerSyncAssignment(data)
	b.held = slices.Clone(claims[b.topic])
	b.inherits.Store(&inherits)
	return claims, err
}

func (b *balancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	group, err := kgo.NewConsumerBalancer(b, members)
	return group, map[string]struct{}{b.topic: {}}, err
}

// Balance runs in the group's leader.
func (b *balancer) Balance(group *kgo.ConsumerBalancer, partitions map[string]int32) kgo.IntoSyncAssignment {
	var hands []hand
	group.EachMember(func(member *kmsg.JoinGroupResponseMember, metadata *kmsg.ConsumerMemberMetadata) {
		h := hand{member: member.MemberID, name: *cmp.Or(member.InstanceID, &member.MemberID), generation: metadata.Generation}
		for _, owned := range metadata.OwnedPartitions {
			h.partitions = append(h.partitions, owned.Partitions...)
		}
		hands = append(hands, h)
	})
	count := partitions[b.topic]
	for count > 0 && !b.uses(b.topic, count-1) {
		count--
	}
	hands = deal(hands, count)
	var plan assignments
	for i, inherits := range heirs(hands, count) {
		assignment := kmsg.ConsumerMemberAssignment{}
		if len(hands[i].partitions) > 0 {
			assignment.Topics = []kmsg.ConsumerMemberAssignmentTopic{{Topic: b.topic, Partitions: hands[i].partitions}}
		}
		assignment.UserData, _ = json.Marshal(inherits) // Numbers cannot fail.
		plan = append(plan, kmsg.SyncGroupRequestGroupAssignment{MemberID: hands[i].member, MemberAssignment: assignment.AppendTo(nil)})
	}
	return plan
}

type assignments []kmsg.SyncGroupRequestGroupAssignment

func (a assignments) IntoSyncAssignment() []kmsg.SyncGroupRequestGroupAssignment { return a }

// hand is the partitions that a member holds, or held in some generation.
type hand struct {
	member, name string
	generation   int32
	partitions   []int32
}

// deal returns even hands, in order of name. Of two claims to a partition the newer holds.
func deal(before []hand, count int32) []hand {
	hands, taken := slices.Clone(before), make([]bool, count)
	slices.SortFunc(hands, func(a, b hand) int {
		return cmp.Or(cmp.Compare(b.generation, a.generation), cmp.Compare(a.name, b.name))
	})
	for i, h := range hands {
		hands[i].partitions = nil
		for _, p := range h.partitions {
			if p >= 0 && p < count && !taken[p] {
				taken[p], hands[i].partitions = true, append(hands[i].partitions, p)
			}
		}
	}
	slices.SortFunc(hands, func(a, b hand) int { return cmp.Compare(a.name, b.name) })
	ends := func() (least, most *hand) {
		least, most = &hands[0], &hands[0]
		for i := range hands {
			if h := &hands[i]; len(h.partitions) < len(least.partitions) {
				least = h
			} else if len(h.partitions) > len(most.partitions) {
				most = h
			}
		}
		return least, most
	}
	for p := range count {
		if !taken[p] {
			least, _ := ends()
			least.partitions = append(least.partitions, p)
		}
	}
	for least, most := ends(); len(most.partitions) > len(least.partitions)+1; least, most = ends() {
		last := len(most.partitions) - 1
		least.partitions, most.partitions = append(least.partitions, most.partitions[last]), most.partitions[:last]
	}
	for _, h := range hands {
		slices.Sort(h.partitions)
	}
	return hands
}

// heirs returns, for each of some dealt hands, what it would gain by the loss of any one other.
func heirs(hands []hand, count int32) [][]int32 {
	inherits := make([][]int32, len(hands))
	for gone := 0; len(hands) > 1 && gone < len(hands); gone++ {
		for i, h := range deal(slices.Delete(slices.Clone(hands), gone, gone+1), count) {
			if i >= gone {
				i++
			}
			inherits[i] = append(inherits[i], slices.DeleteFunc(h.partitions, func(p int32) bool { return slices.Contains(hands[i].partitions, p) })...)
		}
	}
	return inherits
}
