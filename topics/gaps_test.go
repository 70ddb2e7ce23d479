package topics_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/topics"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

func TestAGroupGoesOnPastDeletedRecords(t *testing.T) {
	names := topics.NamesFor("test")
	for _, c := range []struct {
		name, topic      string
		position, accept bool
		letter           string
	}{
		{"by leave", names.Events, true, true, "offsets 0-1 were deleted before they were read"},
		{"without a position", names.Events, false, false, "offsets before 2 were deleted, and Kafka has forgotten"},
		{"that nobody misses", names.Proposals, true, false, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			broker := tt.Broker(t)
			cluster := tt.Connect(t, broker, "a", 1)
			for _, value := range []string{"a", "b", "c"} {
				tt.Check(t, cluster.Send(t.Context(), &kgo.Record{Topic: c.topic, Value: []byte(value)}))
			}
			tt.Check(t, broker.DeleteRecords(c.topic, 0, 2))
			r := new(recorder)
			if cluster.AcceptLoss = c.accept; c.position {
				r.begin = func(s *topics.Session) { s.Resume(c.topic, 0, 0) }
			}
			member := join(t, cluster, r, c.topic)
			tt.Until(t, "the rest is read", func() bool { return tt.Committed(t, cluster, "g", c.topic, 0) == 3 })
			tt.Check(t, member.Stop())
			var letters string
			for _, letter := range tt.ReadAll(t, cluster, cluster.DeadLetters) {
				letters += string(letter.Value)
			}
			if !slices.Equal(r.values, []string{"c"}) || !strings.Contains(letters, c.letter) || (letters == "") != (c.letter == "") {
				t.Errorf("read %q, and left %q", r.values, letters)
			}
		})
	}
}

func TestWhatWasDeletedBeforeAnInstallationIsNoProblem(t *testing.T) {
	broker := tt.Broker(t)
	c := tt.Connect(t, broker, "a", 1)
	for range 3 {
		tt.Check(t, c.Send(t.Context(), &kgo.Record{Topic: c.Events}))
	}
	tt.Check(t, broker.DeleteRecords(c.Events, 0, 1))
	tt.Check(t, c.Anchor(t.Context()))
	for want := range 2 {
		tt.Check(t, broker.DeleteRecords(c.Events, 0, int64(1+want)))
		survey, err := c.Survey(t.Context())
		if tt.Check(t, err); len(survey.Problems) != want {
			t.Errorf("want %d problems, got %v", want, survey.Problems)
		}
	}
}
