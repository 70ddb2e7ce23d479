package gather

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/topics"
)

func away(number int32) error { return fmt.Errorf("rollup partition %d %w", number, topics.ErrAway) }

// versions numbers the changes that the process has seen, over all sessions.
var versions atomic.Int64

// calendar lists one rollup's windows in one partition, by the start of their UTC day.
type calendar map[int64]*page

type page struct {
	// versions gives the last change of each window, by its start.
	versions             map[int64]int64
	version, first, last int64
	// name is that of its Day, once that has been listed.
	name string
}

func (c calendar) touch(start int64) {
	day := time.UnixMicro(start).Truncate(24 * time.Hour).UnixMicro()
	if c[day] == nil {
		c[day] = &page{versions: map[int64]int64{}, first: start, last: start}
	}
	p := c[day]
	p.version, p.first, p.last = versions.Add(1), min(p.first, start), max(p.last, start)
	p.versions[start] = p.version
}

// Day is the windows of one rollup that start on one day and are in one partition.
type Day struct {
	// Name is the same whenever the day is listed, and Version higher if it has changed.
	Name    string
	Version int64
	// Start is that of the day, and First and Last those of its first and last window.
	Start, First, Last int64

	shape     *rollup.Shape
	partition *partition
	page      *page
}

// Holds reports whether the member has a partition, and it can be read.
func (g *Gather) Holds(number int) bool { return g.holder(number) != nil }

func (g *Gather) holder(number int) *partition {
	if h := g.held.Load(); h != nil && h.lease.Valid() {
		if p := h.partitions[int32(number)]; p != nil && p.ready.Load() {
			return p
		}
	}
	return nil
}

// Days lists the windows of a rollup's definition in some partitions, or fails with topics.ErrAway.
func (g *Gather) Days(numbers []int, name string, generation int64) (days []Day, err error) {
	shape := &rollup.Shape{Name: name, Generation: generation}
	for _, number := range numbers {
		p := g.holder(number)
		if p == nil {
			return nil, away(int32(number))
		} else if days, err = p.appendDays(days, shape); err != nil {
			return nil, err
		}
	}
	return days, nil
}

func (p *partition) appendDays(days []Day, shape *rollup.Shape) ([]Day, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ready.Load() {
		return nil, away(p.number)
	}
	prefix := shape.KeyPrefix()
	if p.calendars[prefix] == nil {
		c := calendar{}
		if err := p.table.starts(prefix, c.touch); err != nil {
			return nil, err
		}
		for _, w := range p.windows {
			if w.KeyPrefix() == prefix {
				c.touch(w.Start)
			}
		}
		p.calendars[prefix] = c
	}
	for start, page := range p.calendars[prefix] {
		if page.name == "" {
			page.name = fmt.Sprint(prefix, start, "/", p.number)
		}
		days = append(days, Day{page.name, page.version, start, page.first, page.last, shape, p, page})
	}
	return days, nil
}

// close ends the reading of the partition, whose table is about to be closed.
func (p *partition) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready.Store(false)
	p.table.release()
}

// Read calls visit with each window's start, in order, and with the window itself if it
// has changed since some version. It returns a version that all of them are at or past.
func (d *Day) Read(since int64, visit func(start int64, changed *rollup.Partial) error) (version int64, err error) {
	d.partition.mu.Lock()
	version, listed := d.page.version, maps.Clone(d.page.versions)
	d.partition.mu.Unlock()
	for _, start := range slices.Sorted(maps.Keys(listed)) {
		var changed *rollup.Partial
		if listed[start] > since {
			if changed, err = d.partition.copyOf(d.shape.Key(start)); err != nil {
				return 0, err
			}
		}
		if err := visit(start, changed); err != nil {
			return 0, err
		}
	}
	return version, nil
}

func (p *partition) copyOf(key string) (*rollup.Partial, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ready.Load() {
		return nil, away(p.number)
	}
	if w := p.windows[key]; w != nil {
		copied := w.Empty()
		copied.Merge(w.Partial, func(string) {})
		return copied, nil
	}
	w, err := p.table.load(key)
	if err != nil {
		return nil, err
	}
	return w.Partial, nil
}
