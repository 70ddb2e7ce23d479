package server

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/splitfold/splitfold/internal/telemetry"
)

// stopServices stops three services that each take a while to end, on a clock
// of the test's own. It returns the order in which they ended, and how long that took.
func stopServices(t *testing.T, each time.Duration) (order []string, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		s := supervisor{failures: telemetry.New("test", nil).Failures}
		ended := make(chan string, 3)
		for _, name := range []string{"sink", "fold", "intake"} {
			s.start(t.Context(), name, func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(each)
				ended <- name
				return nil
			})
		}
		start := time.Now()
		if err := s.stop(); err != nil {
			t.Error(err)
		}
		order, took = []string{<-ended, <-ended, <-ended}, time.Since(start)
	})
	return order, took
}

func TestServicesStopInTurn(t *testing.T) {
	const each = orderlyTime / 4
	if order, took := stopServices(t, each); !slices.Equal(order, []string{"intake", "fold", "sink"}) || took != 3*each {
		t.Errorf("they ended as %v, in %v", order, took)
	}
}

func TestSlowServicesWaitTogether(t *testing.T) {
	if _, took := stopServices(t, time.Minute); took != orderlyTime+time.Minute {
		t.Errorf("the stop took %v", took)
	}
}
