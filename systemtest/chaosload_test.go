package systemtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/systemtest/oracle"
	"github.com/splitfold/splitfold/topics"
)

// chaosLoad is the callers of an installation under faults, and what they were told.
type chaosLoad struct {
	t    *testing.T
	race *race
	// records is all that is sent, and messages holds each once.
	records  []oracle.Record
	messages []message
	profiles int
	// Each fault gets its share of the messages, over faultTime. struck counts the faults so far.
	faults int
	struck atomic.Int64

	// These count events and exposures: whose sending has begun, that were acknowledged, and
	// that any answer must hold, because one before it did.
	offered, acknowledged, floor atomic.Int64
	repeated, watched            atomic.Int64
}

// The oracle's unique counts are exact, as the product's are in windows of up to 2,048. Nor can two cores
// take many more messages, each of which leads to dozens of replicated writes.
const chaosPeople = 8000

const faultTime = 5 * time.Second

func newChaosLoad(t *testing.T, seed uint64, faults int) *chaosLoad {
	d, people := newDice(t, seed, 1), min(chaosPeople, 80*faults)
	l := &chaosLoad{t: t, race: &race{ledger: newLedger()}, records: d.shopRecords(people), profiles: people, faults: faults}
	l.messages = d.messages(l.records)
	for from := 0; from < l.profiles; from += 10 {
		var lines []string
		for i := from; i < from+10; i++ {
			lines = append(lines, fmt.Sprintf(`{"user_id":"p%d","set":{"tier":%d},"add":[%q]}`, i, i%5, []string{"vip", "trial"}[i%2]))
		}
		l.messages = append(l.messages, message{
			kind: schemas.Profile, body: strings.Join(lines, "\n"), records: len(lines), repeatable: true, overHTTP: d.oneIn(2), partition: d.Int32N(shards),
		})
	}
	l.messages = shuffled(d, l.messages)
	return l
}

// start sends, assigns and watches. finish sends what is left, and waits.
func (l *chaosLoad) start(ctx context.Context, s *installation) (finish func()) {
	paced, hurry := context.WithCancel(ctx)
	ctx, stop := context.WithCancel(ctx)
	var callers sync.WaitGroup
	// Its idempotence is what makes a record without an id safe to send through faults.
	kafka := s.kafka(kgo.ProducerLinger(0))
	l.t.Cleanup(func() {
		hurry()
		stop()
		kafka.Close()
		callers.Wait()
	})
	const senders = 8
	for i := range senders {
		callers.Go(func() {
			c, own := courier{kafka: kafka, topics: s.Topics}, part(l.messages, i, senders)
			rest := faultTime * time.Duration(l.faults) / time.Duration(len(own))
			for n := 0; n < len(own) || paced.Err() == nil; {
				if n < len(own) && (n*l.faults < int(l.struck.Load())*len(own) || paced.Err() != nil) {
					l.sendNew(ctx, c, own[n])
					n++
				}
				if old := own[rand.IntN(max(n, 1))]; n > 0 && old.repeatable && paced.Err() == nil {
					l.repeat(ctx, c, old)
				}
				_ = topics.Pause(paced, rest) // What is left then goes at once.
			}
		})
	}
	callers.Go(func() { l.race.run(paced) })
	for range 2 {
		callers.Go(func() {
			for topics.Pause(paced, 400*time.Millisecond) == nil {
				_ = l.watch(paced, l.anyDoor()) // It may fail, but not be wrong.
			}
		})
	}
	return func() {
		hurry()
		callers.Wait()
	}
}

// strike lets the next share of new messages go, and returns once they have begun to.
func (l *chaosLoad) strike(ctx context.Context) error {
	before := l.acknowledged.Load()
	l.struck.Add(1)
	return harness.Until(ctx, func() error {
		if l.acknowledged.Load() == before {
			return errors.New("no new record is acknowledged")
		}
		return nil
	})
}

func (l *chaosLoad) anyDoor() *client.Client {
	for {
		if api := l.race.doors[rand.IntN(len(l.race.doors))].Load(); api != nil {
			return api
		}
	}
}

func (l *chaosLoad) sendNew(ctx context.Context, c courier, m message) {
	rows := int64(m.records)
	if m.kind == schemas.Profile {
		rows = 0
	}
	l.offered.Add(rows)
	l.send(ctx, c, m)
	l.acknowledged.Add(rows)
}

func (l *chaosLoad) repeat(ctx context.Context, c courier, m message) {
	l.repeated.Add(int64(m.records))
	l.send(ctx, c, m)
}

// send returns once a message has been acknowledged.
func (l *chaosLoad) send(ctx context.Context, c courier, m message) {
	m.overHTTP = m.overHTTP && m.repeatable
	err := harness.Until(ctx, func() error {
		if c.api = l.anyDoor(); !m.overHTTP {
			return c.send(ctx, m)
		}
		attempt, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		return c.send(attempt, m)
	})
	if err != nil && !l.t.Failed() {
		l.t.Errorf("sending: %v", err)
	}
}

func (l *chaosLoad) raise(floor int64) {
	for old := l.floor.Load(); old < floor && !l.floor.CompareAndSwap(old, floor); {
		old = l.floor.Load()
	}
}

// watch counts the rows, and fails the test if the answer leaves out any that an earlier one had, or has more than were sent.
func (l *chaosLoad) watch(ctx context.Context, api *client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var answer []struct{ Result struct{ N int64 } }
	call, floor := druidCall(`{"type":"union","dataSources":["events","exposures"]}`, `"queryType":"timeseries","aggregations":[{"type":"count","name":"n"}]`), l.floor.Load()
	if err := api.Do(ctx, http.MethodPost, call[0], []byte(call[1]), &answer); err != nil {
		return err
	}
	got := answer[0].Result.N
	if most := l.offered.Load(); got < floor || got > most {
		l.t.Errorf("%s %s counted %d rows, when at least %d had shown and at most %d were sent", time.Now().Format(time.TimeOnly), api.URL, got, floor, most)
	}
	l.watched.Add(1)
	l.raise(got)
	return nil
}

// verify compares every output with the oracle's, in each process that has the role api.
func (l *chaosLoad) verify(c *chaos) {
	t, fleet, records := l.t, c.servers[:len(c.doors)], oracle.Distinct(l.records)
	windows := shop.Windows(records)
	for _, e := range shop.Experiments {
		want := shop.Results(e, records)
		for _, s := range fleet {
			wantFigures(t, "results of "+e.Name, s.results(e.Name), want)
		}
	}
	for _, s := range fleet {
		l.verifyQueries(s, records)
		l.verifyReach(s, records)
	}
	wantExactly(t, "rollups", fleet[0].rollups(), windows)
	parquetOn(c.s3, "warehouse").verify(t, "S3", shop, records)
	database{c.pg.URL, "splitfold"}.tables().verify(t, "PostgreSQL", shop, records)
	wantEqual(t, "dead letters", fleet[0].status().DeadLetters, 0)
	units := int(l.race.units.Load())
	if broken := l.race.audit(fleet, max(units, 6*theCap)); len(broken) > 0 {
		t.Error(broken)
	}
	t.Logf("%d records and %d profiles, and %d sent again; %d counts checked meanwhile; %d units raced, with %d full answers and %d that failed or were incomplete",
		len(records), l.profiles, l.repeated.Load(), l.watched.Load(), units, l.race.answers.Load(), l.race.refused.Load())
}

func (l *chaosLoad) verifyQueries(s *installation, records []oracle.Record) {
	want := oracle.Figures{}
	for _, r := range records {
		if !r.IsExposure() {
			want.Count(r.Event + " at " + r.Time.Truncate(time.Hour).Format("2006-01-02T15:04:05.000Z"))
		}
	}
	for source, count := range map[string]string{`"events"`: `"type":"count"`, `"traffic"`: `"type":"longSum","fieldName":"events"`} {
		var answer []struct {
			Timestamp string
			Event     struct {
				Event string
				N     float64
			}
		}
		call, got := druidCall(source, `"queryType":"groupBy","granularity":"hour","dimensions":["event"],"aggregations":[{"name":"n",`+count+`}]`), oracle.Figures{}
		check(s.t, s.API.Do(s.ctx, http.MethodPost, call[0], []byte(call[1]), &answer))
		for _, row := range answer {
			got[row.Event.Event+" at "+row.Timestamp] = row.Event.N
		}
		wantExactly(s.t, "a query of "+source, got, want)
	}
}

func (l *chaosLoad) verifyReach(s *installation, records []oracle.Record) {
	purchases := oracle.Figures{}
	for _, r := range records {
		if r.Event == "purchase" && r.UserID != "" {
			purchases.Count(r.UserID)
		}
	}
	maps.DeleteFunc(purchases, func(_ string, count any) bool { return count.(float64) < 3 })
	for where, want := range map[string]int{`audience("vip")`: l.profiles / 2, `tier >= 3`: l.profiles * 2 / 5, `did("purchase", 3)`: len(purchases)} {
		var answer struct{ Count int }
		check(s.t, s.API.Do(s.ctx, http.MethodPost, "/v1/reach", []byte(oracle.Text(map[string]string{"where": where})), &answer))
		wantEqual(s.t, "the reach of "+where, answer.Count, want)
	}
}
