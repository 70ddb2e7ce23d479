// Package shop simulates the visitors of an online shop whose experiments have
// known true effects. It does no I/O and reads no clock: a visitor is a function
// of the seed and of its number.
package shop

import (
	_ "embed"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/schemas"
)

// The shop's experiments.
const (
	// Winner makes more carts end in a purchase.
	Winner = "checkout"
	// Dud changes nothing.
	Dud = "button"
	// Faulty changes nothing either, but its treatment fails to log some of the
	// visitors who leave without a cart, and so looks better than it is.
	Faulty = "search"
	// Bandit has three banners, which readers click at different rates.
	Bandit = "banner"
)

const (
	control = "control"
	// winnerLift is relative. Orders keep their size, so revenue rises as much.
	winnerLift = 0.15
	// lostExposures is the share of Faulty's visitors without a cart who go unlogged.
	lostExposures = 0.15
	buyRate       = 0.4
	repeatRate    = 0.02
	lateRate      = 0.05
	// MaxDelay bounds how late a record is delivered.
	MaxDelay = 10 * time.Second
)

// Effect is the true relative lift of an experiment's treatment on a metric.
type Effect struct {
	Experiment, Metric string
	Lift               float64
}

// Effects lists the true effects of the experiments that visitors are in.
func Effects() []Effect {
	return []Effect{{Winner, "bought", winnerLift}, {Winner, "revenue", winnerLift}, {Dud, "carted", 0}, {Faulty, "carted", 0}}
}

// Definitions is the document that defines all that the shop has.
//
//go:embed definitions.yaml
var Definitions string

// Record is an exposure or an event, without its time.
type Record struct {
	ID         string     `json:"id"`
	User       string     `json:"user_id"`
	Event      string     `json:"event,omitempty"`
	Experiment string     `json:"experiment,omitempty"`
	Variant    string     `json:"variant,omitempty"`
	Properties Properties `json:"properties"`
}

// Properties are those of a record.
type Properties struct {
	Country  string  `json:"country"`
	Platform string  `json:"platform"`
	Revenue  float64 `json:"revenue,omitempty"`
}

// Kind says which route the record goes to.
func (r *Record) Kind() schemas.Kind {
	if r.Event == "" {
		return schemas.Exposure
	}
	return schemas.Event
}

// Delivery is one sending of a record, some time after it happened.
type Delivery struct {
	Record
	// After is how long into the visit it happened.
	After, Delay time.Duration
}

// segment is a kind of visitor: its share, and what it does to a rate or a price.
type segment struct {
	name          string
	share, factor float64
}

var (
	countries = []segment{{"US", 0.4, 1.2}, {"DE", 0.2, 1.1}, {"JP", 0.15, 1}, {"BR", 0.15, 0.6}, {"IN", 0.1, 0.5}}
	// A platform's factor is its share of visits that fill a cart.
	platforms = []segment{{"web", 0.45, 0.34}, {"ios", 0.3, 0.3}, {"android", 0.25, 0.23}}
	pace      = map[string]time.Duration{"add_to_cart": time.Second, "purchase": 2 * time.Second}
)

func pick(random *rand.Rand, segments []segment) segment {
	x := random.Float64()
	for _, s := range segments {
		if x -= s.share; x < 0 {
			return s
		}
	}
	return segments[0]
}

// Visitor returns a visitor's user_id.
func Visitor(seed uint64, number int64) string { return fmt.Sprintf("visitor-%d-%d", seed, number) }

func randomOf(user string) *rand.Rand {
	state := xxh3.HashString128(user)
	return rand.New(rand.NewPCG(state.Hi, state.Lo))
}

// Visit returns all that one visitor sends. Some records come twice, and some late. The visitor
// has the variants that are assigned, or if that is nil those of its own coins.
func Visit(seed uint64, number int64, assigned map[string]string) []Delivery {
	user := Visitor(seed, number)
	random := randomOf(user)
	chance := func(p float64) bool { return random.Float64() < p }
	country, platform := pick(random, countries), pick(random, platforms)

	var deliveries []Delivery
	delay := func() time.Duration { return time.Duration(random.Int64N(int64(MaxDelay))) + 1 }
	deliver := func(r Record) {
		r.ID, r.User = user+"-"+r.Experiment+r.Event, user
		r.Properties.Country, r.Properties.Platform = country.name, platform.name
		first := Delivery{Record: r, After: pace[r.Event]}
		if r.Kind() == schemas.Event && chance(lateRate) {
			first.Delay = delay()
		}
		if deliveries = append(deliveries, first); chance(repeatRate) {
			deliveries = append(deliveries, Delivery{r, first.After, delay()})
		}
	}
	expose := func(experiment, treatment string, treated bool) {
		if !treated {
			treatment = control
		}
		if assigned == nil || assigned[experiment] == treatment {
			deliver(Record{Experiment: experiment, Variant: treatment})
		}
	}

	onePage, green, instant := chance(0.5), chance(0.5), chance(0.5)
	if assigned != nil {
		onePage, green, instant = assigned[Winner] == "one-page", assigned[Dud] == "green", assigned[Faulty] == "instant"
	}
	carted, buys := chance(platform.factor), buyRate
	if onePage {
		buys *= 1 + winnerLift
	}
	expose(Winner, "one-page", onePage)
	expose(Dud, "green", green)
	if lost := instant && !carted && chance(lostExposures); !lost {
		expose(Faulty, "instant", instant)
	}
	deliver(Record{Event: "visit"})
	if carted {
		deliver(Record{Event: "add_to_cart"})
	}
	if carted && chance(buys) {
		cents := math.Ceil(3000 * country.factor * math.Exp(0.8*random.NormFloat64()))
		deliver(Record{Event: "purchase", Properties: Properties{Revenue: cents / 100}})
	}
	return deliveries
}

// Profile is a record that changes a visitor's profile.
type Profile struct {
	User string         `json:"user_id"`
	Set  map[string]any `json:"set"`
	Add  []string       `json:"add,omitempty"`
}

// ProfileOf returns what the shop knows of a visitor.
func ProfileOf(seed uint64, number int64) Profile {
	p := Profile{User: Visitor(seed, number)}
	random := randomOf(p.User) // Its first draws are those of the visit.
	country, platform := pick(random, countries), pick(random, platforms)
	random = randomOf("profile of " + p.User)
	p.Set = map[string]any{
		"country": country.name, "platform": platform.name, "age": 18 + random.IntN(25) + random.IntN(25),
		"plan": pick(random, []segment{{name: "free", share: 0.8}, {name: "plus", share: 0.2}}).name,
	}
	if random.IntN(4) == 0 {
		p.Add = []string{"newsletter"}
	}
	return p
}

// Reader returns the user_id of someone who only looks at the home page.
func Reader(seed uint64, number int64) string { return fmt.Sprintf("reader-%d-%d", seed, number) }

var clickRates = map[string]float64{"plain": 0.06, "discount": 0.13, "new-arrivals": 0.09}

// Read returns what a reader sends who is shown one of the Bandit's banners.
func Read(user, banner string) []Delivery {
	random := randomOf(user)
	properties := Properties{Country: pick(random, countries).name, Platform: pick(random, platforms).name}
	deliveries := []Delivery{{Record: Record{ID: user + "-" + Bandit, User: user, Experiment: Bandit, Variant: banner, Properties: properties}}}
	if random.Float64() < clickRates[banner] {
		deliveries = append(deliveries, Delivery{Record: Record{ID: user + "-click", User: user, Event: "click", Properties: properties}})
	}
	return deliveries
}

// Mistakes is the body with which a faulty client sends events that become dead letters.
const Mistakes = `{"event":"purchase","properties":{"revenue":12.5}}
{"user_id":"kiosk-7","event":"visit","time":"yesterday"}`
