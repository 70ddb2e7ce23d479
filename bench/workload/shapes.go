package workload

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/schemas"
)

// Shape is a way in which a stream differs from the shop's.
type Shape struct {
	Name, About string
	// Events is a size that takes about as long to ingest as that of the other shapes.
	Events int
	// Crowded has more users than events, for a server with one shard.
	Crowded bool

	properties, idBytes, names, experiments int
	distinct, hot, shuffled                 bool
	span                                    time.Duration
	rollup                                  string
}

const year = 365 * 24 * time.Hour

// Shapes are the shop, and data that the pipeline was not made for.
var Shapes = []Shape{
	{Name: "usual", About: "The usual shop", Events: 100_000},
	{Name: "wide", About: "200 properties", Events: 5_000, properties: 200},
	{Name: "ids", About: "Ids of 200 bytes", Events: 40_000, idBytes: 200},
	{Name: "values", About: "Three properties that never repeat", Events: 50_000, distinct: true},
	{Name: "names", About: "10,000 event names", Events: 20_000, names: 10_000},
	{Name: "groups", About: "A rollup by user and page", Events: 30_000, rollup: "  - {name: visits, by: [user_id, page], aggregates: {visits: count}}\n"},
	{Name: "hot", About: "One user with half the events", Events: 100_000, hot: true},
	{Name: "crowd", About: "Most events from new users, in one shard", Events: 100_000, Crowded: true},
	{Name: "experiments", About: "100 experiments for each user", Events: 10_000, experiments: 100},
	{Name: "history", About: "A year, in order", Events: 10_000, span: year},
	{Name: "shuffled", About: "A year, shuffled", Events: 10_000, span: year, shuffled: true},
}

// Definitions returns the shop's, and what the shape adds.
func (s Shape) Definitions() string {
	var more strings.Builder
	for i := 3; i < s.experiments; i++ {
		fmt.Fprintf(&more, "  - {name: exp-%d, variants: [{name: a}, {name: b}], metrics: {primary: [bought]}}\n", i)
	}
	return strings.Replace(Definitions, "rollups:\n", more.String()+"rollups:\n", 1) + s.rollup
}

// Stream is the records of a Shape, and what they must add up to.
type Stream struct {
	// Events and Exposures count the distinct records so far, and Units the users in exp-0.
	Events, Exposures, Units int64
	// Credits counts each event once for each experiment that its user was in by then.
	Credits int64

	shape     Shape
	shop      *Shop
	random    *rand.Rand
	start     time.Time
	spacing   time.Duration
	exposedAt []time.Time
	first     int
}

// NewStream returns one in which so many events, from a tenth as many users unless it is crowded,
// have passed. It can go on after them.
func NewStream(shape Shape, events int) *Stream {
	users, spacing := max(1, events/10), eventSpacing
	if shape.Crowded {
		users = 2 * events
	}
	if shape.span > 0 {
		spacing = shape.span / time.Duration(events)
	}
	return &Stream{
		shape: shape, shop: NewShop(1, users), random: rand.New(rand.NewPCG(2, 0)), exposedAt: make([]time.Time, users),
		start: time.Now().Add(-spacing*time.Duration(events) - shape.span), spacing: spacing,
	}
}

// Next calls emit with the records of one event. emit owns each slice.
func (s *Stream) Next(emit func(kind schemas.Kind, record []byte)) {
	at := s.start.Add(s.spacing * time.Duration(s.Events)).Truncate(time.Millisecond)
	if s.shape.shuffled {
		at = s.start.Add(time.Duration(s.random.Int64N(int64(s.shape.span)))).Truncate(time.Millisecond)
	}
	var event []byte
	s.shop.Next(at, func(kind schemas.Kind, record []byte) {
		digits, rest, _ := bytes.Cut(bytes.TrimPrefix(record, []byte(`{"user_id":"user-`)), []byte(`"`))
		user, _ := strconv.Atoi(string(digits)) // The shop wrote it.
		if kind == schemas.Exposure {
			s.expose(user, at, rest, emit)
			return
		}
		if event == nil { // Otherwise it is delivered again.
			event = s.event(user, at, rest)
		}
		emit(kind, event)
	})
}

// User returns the id of a user, by number.
func (s *Stream) User(user int) string {
	return string(s.pad(strconv.AppendInt([]byte("user-"), int64(user), 10), uint64(user)))
}

// pad lengthens an id with digits that depend only on seed.
func (s *Stream) pad(id []byte, seed uint64) []byte {
	for len(id) < s.shape.idBytes {
		id = strconv.AppendUint(id, xxh3.HashSeed(id, seed), 36)
	}
	return id
}

// head starts a record, up to where the shop's user id ends.
func (s *Stream) head(user int) []byte {
	return append(append(append(make([]byte, 0, 256), `{"user_id":"`...), s.User(user)...), '"')
}

func (s *Stream) expose(user int, at time.Time, rest []byte, emit func(schemas.Kind, []byte)) {
	if s.exposedAt[user] = at.Add(-time.Millisecond); s.Exposures == 0 {
		s.first = user
	}
	if s.shape.experiments > 0 || user%3 == 0 {
		s.Units++
	}
	if s.Exposures += int64(max(1, s.shape.experiments)); s.shape.experiments == 0 {
		emit(schemas.Exposure, append(s.head(user), rest...))
	}
	before, _, _ := bytes.Cut(rest, []byte(`"experiment"`))
	_, after, _ := bytes.Cut(rest, []byte(`"properties"`))
	for i := range s.shape.experiments {
		emit(schemas.Exposure, fmt.Appendf(s.head(user), `%s"experiment":"exp-%d","variant":"%c","properties"%s`, before, i, 'a'+s.random.IntN(2), after))
	}
}

func (s *Stream) event(user int, at time.Time, rest []byte) []byte {
	if s.shape.hot && s.random.IntN(2) == 0 {
		user = s.first
	}
	if s.Events++; !at.Before(s.exposedAt[user]) {
		s.Credits += int64(max(1, s.shape.experiments))
	}
	if s.shape.idBytes > 0 {
		rest = bytes.Replace(rest, []byte(`"id":"`), append([]byte(`"id":"`), s.pad(nil, s.random.Uint64())...), 1)
	}
	if s.shape.names > 0 {
		rest = bytes.Replace(rest, []byte(`"view"`), fmt.Appendf(nil, `"view-%d"`, s.random.IntN(s.shape.names)), 1)
	}
	b := append(s.head(user), bytes.TrimSuffix(rest, []byte("}}"))...)
	if s.shape.distinct {
		b = fmt.Appendf(b, `,"request":"%x","url":"https://shop.example/search?q=%x","seconds":%v`, s.random.Uint64(), s.random.Uint64(), s.random.Float64())
	}
	for i := range s.shape.properties {
		b = strconv.AppendInt(append(b, `,"field_`...), int64(i), 10)
		switch n := s.random.Int64N(int64(2 + i*i/8)); i % 4 {
		case 0:
			b = strconv.AppendInt(append(b, `":`...), n, 10)
		case 1:
			b = strconv.AppendBool(append(b, `":`...), n%2 == 0)
		default:
			b = append(strconv.AppendInt(append(b, `":"value-`...), n, 10), '"')
		}
	}
	return append(b, "}}"...)
}
