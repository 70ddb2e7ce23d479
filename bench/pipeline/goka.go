package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// emptyGoka reads the backlog with a stock Goka processor that does nothing. It
// is timed from its first record, which spares it the cost of starting.
func emptyGoka(ctx context.Context, server *harness.Server, records int64) (c measure.Cost, err error) {
	config := goka.DefaultConfig()
	config.Version = sarama.V3_3_0_0
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var seen, started, ended atomic.Int64
	callback := func(goka.Context, any) {
		switch seen.Add(1) {
		case 1:
			started.Store(time.Now().UnixNano())
		case records:
			ended.Store(time.Now().UnixNano())
			stop()
		}
	}
	inputs := goka.StringsToStreams(server.Topics.Events, server.Topics.Exposures)
	processor, err := goka.NewProcessor([]string{server.Kafka.Address},
		goka.DefineGroup(goka.Group("empty-"+server.Prefix), goka.Inputs(inputs, new(codec.Bytes), callback)),
		goka.WithConsumerGroupBuilder(goka.ConsumerGroupBuilderWithConfig(config)),
		goka.WithLogger(log.New(io.Discard, "", 0)),
	)
	if err != nil {
		return c, err
	}
	before, beforeErr := measure.CPU(os.Getpid())
	runErr := processor.Run(ctx)
	after, afterErr := measure.CPU(os.Getpid())
	if ended.Load() == 0 {
		return c, errors.Join(errors.New("the empty processor stopped early"), runErr)
	}
	return measure.Cost{Wall: time.Duration(ended.Load() - started.Load()), CPU: after - before}, errors.Join(beforeErr, afterErr)
}
