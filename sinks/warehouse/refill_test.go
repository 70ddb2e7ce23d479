package warehouse

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/splitfold/splitfold/topics"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

// endless is a destination that takes for ever to open, as a long refill seems to.
type endless chan struct{}

func (opening endless) Open(ctx context.Context, _ Feed) (Writer, Position, error) {
	topics.Signal(opening)
	<-ctx.Done()
	return nil, Position{}, ctx.Err()
}

func TestAMemberThatIsStillOpeningGivesWayToARebalance(t *testing.T) {
	var members sync.WaitGroup
	defer members.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	broker, ended := tt.Broker(t), make(chan error, 2)
	for _, name := range []string{"first", "second"} {
		cluster, opening := tt.Connect(t, broker, name, 2), make(endless, 1)
		members.Go(func() { ended <- Run(ctx, Config{Cluster: cluster}, cluster.Parquet, opening, time.Second) })
		select {
		case <-opening:
		case err := <-ended:
			t.Fatalf("a member ended before the %s opened a feed: %v", name, err)
		}
	}
}
