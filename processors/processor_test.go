package processors_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/processors"
	"github.com/splitfold/splitfold/topics"
	"github.com/splitfold/splitfold/topics/embedded"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

var quiet = slog.New(slog.DiscardHandler)

// runGraph runs a callback as the gather group, whose table has a partition for each shard.
func runGraph(t *testing.T, c *topics.Cluster, callback goka.ProcessCallback) *tt.Service {
	p := processors.Processor{Cluster: c, Log: quiet, Group: c.Gather}
	return tt.Start(t, func(ctx context.Context) error {
		return p.RunGraph(ctx, goka.Input(goka.Stream(c.Partials), new(codec.Bytes), callback), goka.Persist(new(codec.Bytes)))
	})
}

func send(t *testing.T, c *topics.Cluster, key string, value []byte) {
	t.Helper()
	tt.Check(t, c.Send(t.Context(), &kgo.Record{Topic: c.Partials, Partition: c.PartitionOf(c.Partials, []byte(key)), Key: []byte(key), Value: value}))
}

func store(ctx goka.Context, value any) { ctx.SetValue(value) }

func TestNoCommitOvertakesADeferredOne(t *testing.T) {
	c := tt.Connect(t, tt.Broker(t), "a", 1)
	send(t, c, "before", []byte("x"))
	send(t, c, "deferred", []byte("x"))
	send(t, c, "later", []byte("x"))
	send(t, c, "empty", nil)
	send(t, c, "last", []byte("x"))
	deferred, handled := make(chan func(error), 1), new(atomic.Int32)
	service := runGraph(t, c, func(ctx goka.Context, _ any) {
		if ctx.Key() == "deferred" {
			deferred <- ctx.DeferCommit()
		}
		handled.Add(1)
	})
	tt.Until(t, "all five are handled", func() bool { return handled.Load() == 5 })
	tt.Until(t, "the first is committed", func() bool { return tt.Committed(t, c, c.Gather, c.Partials, 0) > 0 })
	(<-deferred)(errors.New("its work failed"))
	if service.Wait() == nil {
		t.Error("the processor did not fail")
	}
	if offset := tt.Committed(t, c, c.Gather, c.Partials, 0); offset != 1 {
		t.Errorf("committed offset %d, and the record at 1 is not done", offset)
	}
}

func TestNothingIsWrittenOrCommittedAfterAFailedWrite(t *testing.T) {
	c := tt.Connect(t, tt.Broker(t), "a", 1)
	for _, key := range []string{"too large", "second", "third"} {
		send(t, c, key, []byte("x"))
	}
	service := runGraph(t, c, func(ctx goka.Context, value any) {
		if ctx.Key() == "too large" {
			ctx.SetValue(make([]byte, topics.MaxMessageBytes+1))
			tt.Check(t, c.Client.Flush(t.Context()))
			return
		}
		ctx.SetValue(value)
	})
	if service.Wait() == nil {
		t.Error("the processor did not fail")
	}
	if offset, table := tt.Committed(t, c, c.Gather, c.Partials, 0), tt.ReadAll(t, c, c.GatherTable); offset != 0 || len(table) != 0 {
		t.Errorf("committed offset %d, and wrote %d records", offset, len(table))
	}
}

func TestAPanicInACallbackIsAnErrorThatNamesIt(t *testing.T) {
	c := tt.Connect(t, tt.Broker(t), "a", 1)
	send(t, c, "k", []byte("x"))
	err := runGraph(t, c, func(goka.Context, any) { panic("the cause") }).Wait()
	if !strings.Contains(fmt.Sprint(err), "the cause") || tt.Committed(t, c, c.Gather, c.Partials, 0) != 0 {
		t.Errorf("got %v", err)
	}
}

func TestStateSurvivesRebalances(t *testing.T) {
	broker := tt.Broker(t)
	first, second := tt.Connect(t, broker, "a", 4), tt.Connect(t, broker, "b", 4)
	var bySecond atomic.Int32
	keepFirst := func(ctx goka.Context, value any) {
		if ctx.Value() == nil {
			ctx.SetValue(value)
		}
	}
	runGraph(t, first, keepFirst)
	round := 0
	sendRound := func() bool {
		for key := range 20 {
			send(t, first, fmt.Sprint(key), fmt.Append(nil, round))
		}
		ends, err := first.Ends(t.Context(), first.Partials)
		tt.Check(t, err)
		tt.Check(t, first.Await(t.Context(), first.Gather, ends))
		round++
		return bySecond.Load() > 0
	}
	sendRound()
	joined := runGraph(t, second, func(ctx goka.Context, value any) {
		bySecond.Add(1)
		keepFirst(ctx, value)
	})
	tt.Until(t, "the second member has work", sendRound)
	_ = joined.Stop() // It reports that it was stopped.
	sendRound()
	table := tt.ReadAll(t, first, first.GatherTable)
	for _, r := range table {
		if string(r.Value) != "0" {
			t.Errorf("key %s was written again, in round %s", r.Key, r.Value)
		}
	}
	if len(table) != 20 {
		t.Errorf("the table has %d records", len(table))
	}
}

func TestAViewFindsEveryKeyAndOutlivesARestartOfTheBroker(t *testing.T) {
	dir := t.TempDir()
	broker, err := embedded.Start(t.Context(), dir, "127.0.0.1:0", "test", quiet)
	tt.Check(t, err)
	t.Cleanup(func() { broker.Close() })
	c := tt.ConnectWith(t, broker.Settings(), 5)
	var seen sync.Map
	view := processors.View{Cluster: c, Log: quiet, Table: c.GatherTable, Loaded: func() {}}
	tt.Start(t, func(ctx context.Context) error {
		return view.Follow(ctx, func(_ int32, key, value []byte) error {
			seen.Store(string(key), string(value))
			return nil
		})
	})
	writeAndFind := func(value string) {
		service := runGraph(t, c, store)
		for i := range 30 {
			key := fmt.Sprint("ключ-", i)
			send(t, c, key, []byte(value))
			tt.Until(t, "the view has "+key, func() bool {
				got, _ := seen.Load(key)
				return got == value
			})
		}
		_ = service.Stop() // It reports that it was stopped.
	}
	writeAndFind("before")
	broker.Close()
	broker, err = embedded.Start(t.Context(), dir, broker.Address, "test", quiet)
	tt.Check(t, err)
	writeAndFind("after")
}
