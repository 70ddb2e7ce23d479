package sources

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/schemas"
)

const inputFormat = 1

// input is one source's reading of one topic. Shards remember positions under
// its number, so a topic that is made anew, with offsets from 0, is another input.
type input struct {
	Format  int    `json:"format"`
	Source  string `json:"source"`
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
}

var errNoTopic = errors.New("the topic does not exist")

// inputOf returns the number of the input that a source has now.
func (s *Service) inputOf(ctx context.Context, source *schemas.KafkaSource) (int32, error) {
	request := kmsg.NewPtrMetadataRequest() // The admin client may answer from its cache.
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &source.Topic}}
	answer, err := request.RequestWith(ctx, s.Cluster.Client)
	if err != nil {
		return 0, fmt.Errorf("describing the topic: %w", err)
	}
	for _, topic := range answer.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err == nil {
			return s.number(ctx, input{inputFormat, source.Name, source.Topic, fmt.Sprintf("%x", topic.TopicID)})
		} else if !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return 0, fmt.Errorf("describing the topic: %w", err)
		}
	}
	return 0, errNoTopic
}

// number finds an input in the bucket's list, or appends it. Each entry is
// created if absent, so all processes agree.
func (s *Service) number(ctx context.Context, wanted input) (int32, error) {
	s.numbering.Lock()
	defer s.numbering.Unlock()
	for !slices.Contains(s.inputs, wanted) {
		if len(s.inputs) == schemas.MaxInput {
			return 0, fmt.Errorf("this installation has used all its %d inputs", schemas.MaxInput)
		}
		key, next := fmt.Sprintf("inputs/%05d.json", len(s.inputs)+1), wanted
		data, _ := json.Marshal(wanted) // It holds nothing that JSON cannot.
		err := s.Bucket.Create(ctx, key, bucket.Bytes(data))
		if errors.Is(err, fs.ErrExist) {
			if data, err = bucket.ReadAll(ctx, s.Bucket, key); err == nil {
				err = json.Unmarshal(data, &next)
			}
		}
		if err == nil && next.Format != inputFormat {
			err = fmt.Errorf("format %d is unknown to this release", next.Format)
		}
		if err != nil {
			return 0, fmt.Errorf("%s in the bucket: %w", key, err)
		}
		s.inputs = append(s.inputs, next)
	}
	return int32(slices.Index(s.inputs, wanted) + 1), nil
}
