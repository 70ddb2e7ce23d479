// Package catalog holds the definitions and keys in force. They are the fold of
// a journal of numbered revisions, each of which applies whole or not at all.
package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/splitfold/splitfold/schemas"
)

// Kind is a kind of object in the catalog.
type Kind string

// The kinds.
const (
	Metric     Kind = "metric"
	Experiment Kind = "experiment"
	Rollup     Kind = "rollup"
	Flag       Kind = "flag"
	Holdout    Kind = "holdout"
	Audience   Kind = "audience"
	Webhook    Kind = "webhook"
	Source     Kind = "source"
	Key        Kind = "key"
)

// ParseKind reads the name of a kind of definition, singular or plural.
func ParseKind(text string) (Kind, error) {
	for _, kind := range []Kind{Metric, Experiment, Rollup, Flag, Holdout, Audience, Webhook, Source} {
		if text == string(kind) || text == string(kind)+"s" {
			return kind, nil
		}
	}
	return "", invalid("%q is not a kind of definition; the kinds are metric, experiment, rollup, flag, holdout, audience, webhook and source", text)
}

// RevisionFormat is the version of Revision.
const RevisionFormat = 1

// Revision is one entry of the journal.
type Revision struct {
	Format int   `json:"format"`
	Number int64 `json:"revision"`
	// ID tells a proposer whether the revision of that number is its own.
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Actor   string    `json:"actor"`
	Changes []Change  `json:"changes"`
}

// The actions of a Change.
const (
	Created   = "created"
	Updated   = "updated"
	Deleted   = "deleted"
	Unchanged = "unchanged"
)

// Change is what a revision does to one object.
type Change struct {
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Action string `json:"action"`
	// Version counts the changes to objects of this kind and name.
	Version int64           `json:"version"`
	Before  json.RawMessage `json:"before,omitempty"`
	After   json.RawMessage `json:"after,omitempty"`
	// One of these says what happened, in a change that leaves the definition alone.
	Shares map[string]float64 `json:"shares,omitempty"`
	Harm   *Harm              `json:"harm,omitempty"`
	Notice *Notice            `json:"notice,omitempty"`
	Upload string             `json:"upload,omitempty"`
}

// APIKey is a key as it is stored.
type APIKey struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Hash is the SHA-256 of the secret, in hexadecimal.
	Hash string `json:"hash"`
	// Rate is the most requests a second on each process, or zero.
	Rate int `json:"rate,omitempty"`
}

// Catalog is the objects as of one revision. It is immutable once shared.
type Catalog struct {
	Revision    int64
	Metrics     map[string]*schemas.Metric
	Experiments map[string]*schemas.Experiment
	Rollups     map[string]*schemas.Rollup
	Flags       map[string]*schemas.Flag
	Holdouts    map[string]*schemas.Holdout
	Audiences   map[string]*schemas.Audience
	Webhooks    map[string]*schemas.Webhook
	Sources     map[string]*schemas.KafkaSource
	Keys        map[string]*APIKey
	// KeysByHash has the same keys as Keys.
	KeysByHash map[string]*APIKey

	versions map[ref]int64
	// generations holds the revision that last changed what each rollup computes.
	generations  map[string]int64
	planRevision int64
	lives        map[string]*Life
	names        map[uint32]Names
	lastID       uint32
	// resets holds the last replacement of each audience's list, and uploads its last upload.
	resets           map[string]schemas.Reset
	uploads          map[string]string
	audienceRevision int64
}

type ref struct {
	kind Kind
	name string
}

// New returns the catalog before the first revision.
func New() *Catalog { return new(Catalog).clone() }

func copyOf[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}

func (c *Catalog) clone() *Catalog {
	next := *c
	next.Metrics, next.Experiments, next.Rollups = copyOf(c.Metrics), copyOf(c.Experiments), copyOf(c.Rollups)
	next.Flags, next.Holdouts, next.Audiences = copyOf(c.Flags), copyOf(c.Holdouts), copyOf(c.Audiences)
	next.Webhooks, next.Keys, next.KeysByHash = copyOf(c.Webhooks), copyOf(c.Keys), copyOf(c.KeysByHash)
	next.Sources = copyOf(c.Sources)
	next.versions, next.generations, next.lives = copyOf(c.versions), copyOf(c.generations), copyOf(c.lives)
	next.names = copyOf(c.names)
	next.resets, next.uploads = copyOf(c.resets), copyOf(c.uploads)
	return &next
}

// Version returns how often an object has been created, updated or deleted.
func (c *Catalog) Version(kind Kind, name string) int64 { return c.versions[ref{kind, name}] }

// apply changes a catalog that is not shared yet.
func (c *Catalog) apply(number int64, at time.Time, changes []Change) error {
	c.Revision = number
	for _, change := range changes {
		if err := c.applyChange(change, at); err != nil {
			return fmt.Errorf("revision %d, %s %s: %w", number, change.Kind, change.Name, err)
		}
		c.versions[ref{change.Kind, change.Name}] = change.Version
	}
	return nil
}

func (c *Catalog) applyChange(change Change, at time.Time) (err error) {
	if change.Action == Reweighted || change.Action == Harmed || change.Action == Notified {
		c.happen(change, at)
		return nil
	}
	switch change.Kind {
	case Metric:
		_, _, err = set(c.Metrics, change)
	case Experiment:
		var before, after *schemas.Experiment
		if before, after, err = set(c.Experiments, change); onAnonymous(before) != onAnonymous(after) {
			c.planRevision = c.Revision
		}
		c.live(change.Name, before, after, at.UnixMicro())
	case Flag:
		_, _, err = set(c.Flags, change)
	case Holdout:
		_, _, err = set(c.Holdouts, change)
	case Webhook:
		_, _, err = set(c.Webhooks, change)
	case Source:
		_, _, err = set(c.Sources, change)
	case Audience:
		err = c.changeAudience(change, at)
	case Rollup:
		var before, after *schemas.Rollup
		if before, after, err = set(c.Rollups, change); !computesSame(before, after) {
			c.planRevision, c.generations[change.Name] = c.Revision, c.Revision
		}
	case Key:
		var before, after *APIKey
		if before, after, err = set(c.Keys, change); before != nil {
			delete(c.KeysByHash, before.Hash)
		}
		if after != nil {
			c.KeysByHash[after.Hash] = after
		}
	default:
		err = fmt.Errorf("this release does not know the kind %q", change.Kind)
	}
	return err
}

func set[T any](objects map[string]*T, change Change) (before, after *T, err error) {
	before = objects[change.Name]
	if change.After == nil {
		delete(objects, change.Name)
		return before, nil, nil
	}
	after = new(T)
	objects[change.Name] = after
	return before, after, json.Unmarshal(change.After, after)
}

func onAnonymous(e *schemas.Experiment) bool {
	return e != nil && e.UnitKind() == schemas.AnonymousUnit
}

func computesSame(a, b *schemas.Rollup) bool {
	return a != nil && b != nil && a.Where == b.Where && slices.Equal(a.By, b.By) &&
		a.WindowMicros() == b.WindowMicros() && reflect.DeepEqual(a.Aggregates, b.Aggregates)
}

// PlanRevision returns the revision of Plan, without building it.
func (c *Catalog) PlanRevision() int64 { return c.planRevision }

// Plan returns what shards need to know.
func (c *Catalog) Plan() *schemas.Plan {
	plan := &schemas.Plan{Revision: c.planRevision}
	for _, r := range sorted(c.Rollups, "") {
		r.Description = ""
		plan.Rollups = append(plan.Rollups, schemas.PlannedRollup{Rollup: r, Generation: c.generations[r.Name]})
	}
	for _, e := range sorted(c.Experiments, "") {
		if onAnonymous(&e) {
			plan.Anonymous = append(plan.Anonymous, e.Name)
		}
	}
	return plan
}

// sorted returns the objects in order of name, or only the one named.
func sorted[T any](objects map[string]*T, only string) []T {
	var list []T
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if only == "" || name == only {
			list = append(list, *objects[name])
		}
	}
	return list
}

// Definitions returns all definitions, those of one kind, or one of them.
func (c *Catalog) Definitions(kind Kind, name string) (schemas.Definitions, error) {
	var d schemas.Definitions
	if kind == "" || kind == Metric {
		d.Metrics = sorted(c.Metrics, name)
	}
	if kind == "" || kind == Experiment {
		d.Experiments = sorted(c.Experiments, name)
	}
	if kind == "" || kind == Rollup {
		d.Rollups = sorted(c.Rollups, name)
	}
	if kind == "" || kind == Flag {
		d.Flags = sorted(c.Flags, name)
	}
	if kind == "" || kind == Holdout {
		d.Holdouts = sorted(c.Holdouts, name)
	}
	if kind == "" || kind == Audience {
		d.Audiences = sorted(c.Audiences, name)
	}
	if kind == "" || kind == Webhook {
		d.Webhooks = sorted(c.Webhooks, name)
	}
	if kind == "" || kind == Source {
		d.Sources = sorted(c.Sources, name)
	}
	if name != "" && c.encoded(kind, name) == nil {
		return d, notFound(kind, name)
	}
	return d, nil
}

// Experiment returns an experiment and its metrics, in the order that it names them.
func (c *Catalog) Experiment(name string) (*schemas.Experiment, []*schemas.Metric, error) {
	e := c.Experiments[name]
	if e == nil {
		return nil, nil, notFound(Experiment, name)
	}
	var metrics []*schemas.Metric
	for _, metric := range e.Metrics.All() {
		metrics = append(metrics, c.Metrics[metric])
	}
	return e, metrics, nil
}
