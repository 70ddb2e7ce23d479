package topics

import (
	"context"
	"fmt"
	"strconv"
)

// usualReplicas is the most copies that a topic gets unless the settings say otherwise.
const usualReplicas = 3

// replicas returns the number of copies of a new topic. Kafka lists only the brokers
// that are up, so the copies of its own offsets also say how large the cluster is meant to be.
func (c *Cluster) replicas(ctx context.Context) (int, error) {
	brokers, err := c.Admin.ListBrokers(ctx)
	if err != nil {
		return 0, fmt.Errorf("reaching Kafka at %v: %w", c.settings.Brokers, err)
	}
	if c.settings.Replicas > 0 || len(brokers) == 0 {
		return max(1, c.settings.Replicas), nil
	}
	size := len(brokers)
	described, _ := c.Admin.DescribeBrokerConfigs(ctx, brokers[0].NodeID) // A login need not be allowed to.
	for _, broker := range described {
		n, _ := strconv.Atoi(setting(broker, "offsets.topic.replication.factor"))
		size = max(size, n)
	}
	return min(size, usualReplicas), nil
}

// inSync returns how many of a topic's copies a write must reach: a majority, but
// never so many that the loss of one broker stops writes.
func inSync(replicas int) int { return max(1, min(replicas/2+1, replicas-1)) }
