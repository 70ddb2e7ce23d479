package systemtest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/topics"
)

var (
	chaosFaults = flag.Int("faults", 0, "how many faults TestChaos strikes with; 0 is one of each kind")
	chaosLogs   = flag.String("logs", "", "a `folder` for the logs of TestChaos, which are written as it goes")
)

// chaos is an installation on three brokers, S3 and PostgreSQL. Its first three processes
// have every role, and the other two come and go.
type chaos struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // It is the test's deadline.
	dice

	brokers *harness.Brokers
	s3      *harness.S3
	link    *harness.Link
	pg      *harness.Postgres
	servers [5]*installation
	up      [5]bool
	// doors has the clients of the first three, and nil for one that is down.
	doors *[3]atomic.Pointer[client.Client]
	load  *chaosLoad
	// seen counts what shows that the faults bit, and met what they are meant to.
	seen map[string]int
}

// onVolume is the process whose cache can be filled.
const onVolume = 2

func newChaos(t *testing.T, seed uint64, faults int) *chaos {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience+time.Duration(faults)*time.Minute)
	t.Cleanup(cancel)
	c := &chaos{t: t, ctx: ctx, dice: newDice(t, seed, 0), seen: map[string]int{
		"a write that met the full volume": 0, "a take-over by a standby": 0, "an orderly stop": 0,
	}}
	var err error
	c.brokers, err = harness.NewBrokers(ctx, t.TempDir(), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	check(t, err)
	c.s3, err = harness.NewS3(t.TempDir())
	check(t, err)
	c.pg, err = harness.NewPostgres(ctx)
	check(t, err)
	c.link, err = harness.NewLink(c.s3.Address)
	check(t, err)
	t.Cleanup(func() {
		check(t, errors.Join(c.link.Close(), c.pg.Close(), c.s3.Kill(), c.brokers[0].Kill(), c.brokers[1].Kill(), c.brokers[2].Kill()))
	})
	check(t, errors.Join(c.s3.Start(ctx), c.pg.Start(ctx), c.brokers.Start(ctx)))
	for i, own := range [][]string{{"--standby"}, {"--standby"}, nil, {"--roles", "fold,intake"}, {"--roles", "fold,assignments,sinks", "--standby"}} {
		config := harness.Config{Binary: binary, Dir: t.TempDir(), Kafka: c.brokers.AsOne(), Env: harness.S3Env(), Flags: append(own,
			"--shards", "6", "--hand-off-bytes", "65536", "--hand-off-age", "8s", "--session-timeout", "3s", "--postgres", c.pg.URL,
			"--bucket", harness.S3URL(c.link.Address, "bucket"), "--warehouse", harness.S3URL(c.link.Address, "warehouse"))}
		if i == onVolume {
			config.Volume = 192 << 20
		}
		c.servers[i] = &installation{Server: harness.NewServer(config), t: t, ctx: ctx}
	}
	t.Cleanup(c.end)
	if *chaosLogs != "" {
		go func() {
			for topics.Pause(ctx, 5*time.Second) == nil {
				c.saveLogs(*chaosLogs)
			}
		}()
	}
	return c
}

// end keeps the logs of a run that has failed, which are too long to print.
func (c *chaos) end() {
	for i, s := range c.servers {
		if err := s.Kill(); err != nil || strings.Contains(s.Log(), "panic") || strings.Contains(s.Log(), "DATA RACE") {
			c.t.Errorf("process %d has crashed or raced: %v", i, err)
		}
	}
	if !c.t.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", "splitfold-chaos-") // It outlasts the test.
	check(c.t, err)
	c.saveLogs(dir)
	for i, s := range c.servers {
		log := s.Log()
		c.t.Logf("the end of the log of process %d, which is whole in %s:\n%s", i, dir, log[max(0, len(log)-1500):])
	}
}

func (c *chaos) saveLogs(dir string) {
	for i, s := range c.servers {
		_ = os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".log")), []byte(s.Log()), 0o600) // They are only a help.
	}
}

func (c *chaos) start(i int) {
	c.servers[i].start()
	if c.up[i] = true; i < len(c.doors) {
		c.doors[i].Store(c.servers[i].API)
	}
}

// withdraw takes a process out of the callers' list, as a load balancer would.
func (c *chaos) withdraw(i int) *installation {
	if c.up[i] = false; i < len(c.doors) {
		c.doors[i].Store(nil)
	}
	return c.servers[i]
}

func (c *chaos) anyUp() int {
	for {
		if i := c.IntN(len(c.up)); c.up[i] {
			return i
		}
	}
}

// front returns a process with every role that is up.
func (c *chaos) front() *installation { return c.servers[slices.Index(c.up[:], true)] }

func (c *chaos) pause() { time.Sleep(time.Duration(500+c.IntN(2500)) * time.Millisecond) }

// recover waits until all that was acknowledged before has taken effect, and demands that it shows.
func (c *chaos) recover(sinks bool) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	api, acknowledged := c.front().API, c.load.acknowledged.Load()
	check(c.t, harness.Until(ctx, func() error {
		attempt, cancel := context.WithTimeout(ctx, patience/4)
		defer cancel()
		return api.Sync(attempt, sinks)
	}))
	c.load.raise(acknowledged)
	check(c.t, harness.Until(ctx, func() error { return c.load.watch(ctx, api) }))
}

// awaitReplacement waits until the others do all that a process did.
func (c *chaos) awaitReplacement() {
	c.t.Helper()
	c.pause()
	c.recover(false)
}

var chaosKinds = map[string]func(*chaos){
	"kill a process, and start it at once": func(c *chaos) {
		i := c.anyUp()
		c.withdraw(i).kill()
		c.start(i)
	},
	"kill a process, lose its disk, and start it once it is replaced": func(c *chaos) {
		i := c.anyUp()
		c.withdraw(i).kill()
		c.servers[i].wipe()
		c.awaitReplacement()
		c.start(i)
	},
	"stop a process, and start it": func(c *chaos) {
		i := c.anyUp()
		c.stop(i)
		c.start(i)
	},
	"freeze an owner until it is replaced, and wake it": func(c *chaos) {
		i := c.IntN(len(c.doors))
		s := c.withdraw(i)
		check(c.t, s.Freeze())
		c.awaitReplacement()
		// This query is the first thing that it meets, while it still thinks that it owns its shards.
		var asking sync.WaitGroup
		asking.Go(func() { _ = c.load.watch(c.ctx, s.API) }) // It may fail, but not be wrong.
		time.Sleep(50 * time.Millisecond)
		check(c.t, s.Thaw())
		asking.Wait()
		c.up[i] = true
		c.doors[i].Store(s.API)
	},
	"scale up or down": func(c *chaos) {
		if i := len(c.doors) + c.IntN(2); c.up[i] {
			c.stop(i)
		} else {
			c.start(i)
		}
	},
	"kill a broker": func(c *chaos) {
		broker := c.brokers[c.IntN(len(c.brokers))]
		check(c.t, broker.Kill())
		if c.pause(); c.oneIn(2) {
			c.recover(false)
		}
		check(c.t, broker.Start(c.ctx))
		check(c.t, c.brokers.AwaitWhole(c.ctx))
	},
	"take the bucket away": func(c *chaos) {
		if c.link.Cut.Store(true); c.oneIn(2) {
			defer c.start(c.killAny())
		}
		c.pause()
		c.pause()
		c.link.Cut.Store(false)
	},
	"lose the bucket's answers": func(c *chaos) {
		c.link.Deaf.Store(true)
		c.pause()
		c.link.Deaf.Store(false)
	},
	"kill PostgreSQL": func(c *chaos) {
		check(c.t, c.pg.Kill())
		c.pause()
		check(c.t, c.pg.Start(c.ctx))
	},
	"fill a volume": func(c *chaos) {
		s := c.servers[onVolume]
		from := len(s.Log())
		free, err := s.FillVolume()
		check(c.t, err)
		c.pause()
		waiting, cancel := context.WithTimeout(c.ctx, 20*time.Second)
		defer cancel()
		if harness.Until(waiting, func() error {
			if !strings.Contains(s.Log()[from:], "no space left") {
				return errors.New("no write has failed")
			}
			return nil
		}) == nil {
			c.seen["a write that met the full volume"]++
		}
		check(c.t, free())
	},
}

func (c *chaos) killAny() int {
	i := c.anyUp()
	c.withdraw(i).kill()
	return i
}

// stop is SIGTERM. A process that meets an earlier fault may be unable to finish its work, and then says so.
func (c *chaos) stop(i int) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, time.Minute)
	defer cancel()
	if err := c.withdraw(i).Stop(ctx); err == nil {
		c.seen["an orderly stop"]++
	} else if !strings.Contains(err.Error(), "exit status 1") {
		c.t.Fatal(err)
	}
}

// It does not run beside other tests, which would take the time that its short time-outs allow.
func TestChaos(t *testing.T) {
	needFullSuite(t)
	faults, seed := cmp.Or(*chaosFaults, len(chaosKinds)), seeds(t, 1)[0]
	c := newChaos(t, seed, faults)
	c.load = newChaosLoad(t, seed, faults)
	c.doors = &c.load.race.doors
	for i := range c.doors {
		c.start(i)
	}
	c.front().apply(shop.Document())
	applyToAll(c.servers[:len(c.doors)], contested)
	finish := c.load.start(c.ctx, c.front())

	var deck []string
	struck, began := map[string]int{}, time.Now()
	for n := 1; n <= faults && !t.Failed(); n++ {
		if len(deck) == 0 {
			deck = shuffled(c.dice, slices.Sorted(maps.Keys(chaosKinds)))
		}
		kind := deck[0]
		t.Logf("%s fault %d: %s", time.Now().Format(time.TimeOnly), n, kind)
		check(t, c.load.strike(c.ctx))
		chaosKinds[kind](c)
		// Every other fault meets an installation that is still getting over the last.
		if deck, struck[kind] = deck[1:], struck[kind]+1; c.oneIn(2) {
			c.recover(c.oneIn(3))
		}
	}
	took := time.Since(began)
	finish()
	c.recover(true)
	c.load.verify(c)
	for _, s := range c.servers {
		c.seen["a take-over by a standby"] += strings.Count(s.Log(), "standby=true")
	}
	c.stop(c.anyUp()) // Nothing is wrong now.
	for what, times := range c.seen {
		if t.Logf("%s: %d times", what, times); times == 0 {
			t.Errorf("the run never saw %s", what)
		}
	}
	t.Logf("%d faults in %v: %v", faults, took.Round(time.Second), struck)
}
