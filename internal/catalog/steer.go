package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/splitfold/splitfold/schemas"
)

// The actions that steer an experiment.
const (
	Start = "start"
	Pause = "pause"
	Ramp  = "ramp"
	Stop  = "stop"
	Ship  = "ship"
)

// Action is a step in an experiment's life. It leaves the rest of the definition as it then is.
type Action struct {
	Action string `json:"action"`
	// Traffic is the percentage that Ramp sets.
	Traffic *float64 `json:"traffic,omitempty"`
	// Variant is the one that Ship serves.
	Variant string `json:"variant,omitempty"`
}

// Actions lists what can be done to an experiment at a time. To stop one that has
// shipped is to take its winner back.
func Actions(e *schemas.Experiment, now int64) []string {
	return map[string][]string{
		schemas.Draft:     {Start},
		schemas.Scheduled: {Start, Ramp, Stop},
		schemas.Running:   {Pause, Ramp, Stop, Ship},
		schemas.Paused:    {Start, Ramp, Stop, Ship},
		schemas.Stopped:   {Ship},
		schemas.Shipped:   {Stop, Ship},
	}[e.State(now)]
}

// Steer takes an action. One that the experiment's state does not allow is a conflict.
func Steer(name string, a Action, now time.Time) Edit {
	return func(c *Catalog) ([]Change, error) {
		before, _, err := c.Experiment(name)
		switch {
		case !slices.Contains([]string{Start, Pause, Ramp, Stop, Ship}, a.Action):
			return nil, invalid("action: %.40q is not one of start, pause, ramp, stop, ship", a.Action)
		case (a.Action == Ramp) != (a.Traffic != nil):
			return nil, invalid("traffic: is required with ramp, and has no meaning without it")
		case (a.Action == Ship) != (a.Variant != ""):
			return nil, invalid("variant: is required with ship, and has no meaning without it")
		case err != nil:
			return nil, err
		case !slices.Contains(Actions(before, now.UnixMicro()), a.Action):
			return nil, &Error{ErrConflict, fmt.Sprintf("cannot %s experiment %q, since it is in the state %s", a.Action, name, before.State(now.UnixMicro()))}
		}
		return Apply(schemas.Definitions{Experiments: []schemas.Experiment{a.on(*before, now.UnixMicro())}}, now)(c)
	}
}

func (a Action) on(e schemas.Experiment, now int64) schemas.Experiment {
	switch a.Action {
	case Start:
		if e.State(now) == schemas.Scheduled {
			e.Start = schemas.InstantOf(time.UnixMicro(now))
		}
		e.Status = schemas.Running
	case Pause:
		e.Status = schemas.Paused
	case Ramp:
		e.Traffic = a.Traffic
		e.Ramp = slices.DeleteFunc(slices.Clone(e.Ramp), func(step schemas.RampStep) bool { return step.At.Micros(0) <= now })
	default:
		e.Status, e.Winner = schemas.Stopped, a.Variant
	}
	return e
}

// Kill turns a flag's kill switch on or off.
func Kill(name string, killed bool, now time.Time) Edit {
	return func(c *Catalog) ([]Change, error) {
		document, err := c.Definitions(Flag, name)
		if err != nil {
			return nil, err
		}
		document.Flags[0].Killed = killed
		return Apply(document, now)(c)
	}
}

// ErrStale reports an edit of a definition that has changed since it was read.
var ErrStale = fmt.Errorf("%w: the definition has changed since it was read", ErrConflict)

// IfVersion makes an edit depend on the version of a definition. Zero asks that there be none.
func IfVersion(kind Kind, name string, version int64, edit Edit) Edit {
	return func(c *Catalog) ([]Change, error) {
		switch exists := c.encoded(kind, name) != nil; {
		case version == 0 && exists:
			return nil, &Error{ErrConflict, fmt.Sprintf("name: another %s is named %q", kind, name)}
		case version != 0 && version != c.Version(kind, name):
			return nil, ErrStale
		}
		return edit(c)
	}
}

// Encoded returns a definition as JSON, or nil if there is none.
func (c *Catalog) Encoded(kind Kind, name string) []byte { return c.encoded(kind, name) }

// With returns the catalog as it would be with an experiment, of which it checks only
// what a readout needs.
func (c *Catalog) With(e *schemas.Experiment, now time.Time) (*Catalog, error) {
	if missing := undefined(e.Metrics.All(), c.Metrics); len(missing) > 0 {
		return nil, invalid("metrics: %v", notFound(Metric, missing[0]))
	}
	change, err := c.put(Experiment, e.Name, e)
	if err := cmp.Or(e.Check(), err); err != nil {
		return nil, invalid("%v", err)
	}
	next, err := c.trial([]Change{change}, now)
	if err != nil {
		return nil, errors.Join(ErrInvalid, err)
	}
	return next, nil
}
