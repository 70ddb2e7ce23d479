package topics_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/topics"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

// withTopics connects to a broker on which others have created some topics,
// with Kafka's default settings.
func withTopics(t *testing.T, partitions map[string]int32) *topics.Cluster {
	c, err := topics.Connect(topics.Settings{Brokers: tt.Broker(t).ListenAddrs(), Prefix: "test", Instance: "a"})
	tt.Check(t, err)
	t.Cleanup(c.Close)
	for name, n := range partitions {
		_, err := c.Admin.CreateTopic(t.Context(), n, 1, nil, name)
		tt.Check(t, err)
	}
	return c
}

func TestAMissingInputGetsThePartitionsOfTheOther(t *testing.T) {
	c := withTopics(t, map[string]int32{"test.events": 1})
	tt.Check(t, c.CreateTopics(t.Context(), 4))
	if c.Shards != 4 || c.Layouts[c.Exposures].Partitions != 1 {
		t.Errorf("%d shards, and %v", c.Shards, c.Layouts)
	}
}

func TestInputsThatDisagreeAreRefused(t *testing.T) {
	c := withTopics(t, map[string]int32{"test.events": 3, "test.exposures": 2})
	if err := c.CreateTopics(t.Context(), 4); err == nil || !strings.Contains(err.Error(), "test.events has 3 partitions and test.exposures has 2") {
		t.Errorf("got %v", err)
	}
}

func TestAnInputWithTheDefaultSizeLimitTakesMuchAtOnce(t *testing.T) {
	c := withTopics(t, map[string]int32{"test.events": 1})
	noise := make([]byte, 256<<10)
	_, _ = rand.Read(noise) // It never fails.
	var records []*kgo.Record
	for range 32 {
		records = append(records, &kgo.Record{Topic: c.Events, Value: noise})
	}
	tt.Check(t, c.Send(t.Context(), records...))
}

func TestATableThatOthersMadeWithRetentionIsAProblem(t *testing.T) {
	c := withTopics(t, map[string]int32{"test.links": 1})
	tt.Check(t, c.CreateTopics(t.Context(), 1))
	survey, err := c.Survey(t.Context())
	if tt.Check(t, err); len(survey.Problems) != 1 || survey.Problems[0].Kind != topics.Uncompacted || survey.Problems[0].Topic != c.Links {
		t.Errorf("the problems are %v", survey.Problems)
	}
}
