package query

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/gate"
)

// Why a query may be refused.
var (
	ErrLimit    = errors.New("the query is too large")
	ErrCapacity = errors.New("the server is busy with other queries")
)

// Engine is what the queries of one process share.
type Engine struct {
	Gate *gate.Gate
	// Cache may be nil.
	Cache *Cache
	// Memory is the bytes that one query may use. All together may use twice that.
	Memory int64
	// Groups bounds the groups of one query, and the rows of one scan.
	Groups int

	used atomic.Int64
}

// Options are the settings of one query.
type Options struct {
	Priority                int
	UseCache, PopulateCache bool
}

// Run is one query, which may take several passes. Close ends it.
type Run struct {
	Options
	engine *Engine
	used   atomic.Int64
	// ended spares a look at the context for each frame.
	ended atomic.Bool
	pace  pace

	// passes and described are as in an Errand.
	passes    int
	described *Description
	// errand is set if the query is another process's, and share is what it gave.
	errand *Errand
	share  *Share
}

// Start begins a query.
func (e *Engine) Start(options Options) *Run { return &Run{Options: options, engine: e} }

// Close gives the query's memory back to the others.
func (r *Run) Close() {
	r.rest()
	r.engine.used.Add(-r.used.Swap(0))
}

// Do runs a short piece of the query's work when its turn comes.
func (r *Run) Do(ctx context.Context, work func() error) error {
	return r.engine.Gate.Do(ctx, r.Priority, work)
}

// Charge counts bytes against the limits, or gives them back.
func (r *Run) Charge(bytes int) error {
	own, all := r.used.Add(int64(bytes)), r.engine.used.Add(int64(bytes))
	switch {
	case bytes <= 0:
	case own > r.engine.Memory:
		return fmt.Errorf("%w: it needs more than %d MiB of memory; narrow it, or raise --query-memory", ErrLimit, r.engine.Memory>>20)
	case all > 2*r.engine.Memory:
		return fmt.Errorf("%w, which have taken the memory; send it again later", ErrCapacity)
	}
	return nil
}

// Allow fails if a result may not have that many groups or rows.
func (r *Run) Allow(groups int64) error {
	if groups > int64(r.engine.Groups) {
		return fmt.Errorf("%w: it has more than %d groups or rows; narrow it, or raise --query-groups", ErrLimit, r.engine.Groups)
	}
	return nil
}

// worker holds what reading a table takes. A pass has one for each core that it uses.
type worker struct {
	run        *Run
	scratch    *scratch
	buffers    []*buffer
	lent       int
	candidates []uint32
	verdicts   map[sharedTest][]uint8
	hashes     map[sharedHashes][]uint64
	// kept and temporary are the bytes in use for the pass and for the present
	// table, and charged is how many the run knows of.
	kept, temporary, charged int
}

// buffer lends one until the next table.
func (w *worker) buffer() *buffer {
	if w.lent++; w.lent > len(w.buffers) {
		w.buffers, w.kept = append(w.buffers, new(buffer)), w.kept+4*frameRows
	}
	return w.buffers[w.lent-1]
}

// check fails if the worker has taken the query past its memory.
func (w *worker) check() error {
	more := w.kept + w.temporary - w.charged
	if more == 0 {
		return nil
	}
	w.charged += more
	return w.run.Charge(more)
}

// reach sets the bytes in use for the present table, and checks them once for each MiB.
func (w *worker) reach(temporary int) error {
	if w.temporary = temporary; w.temporary+w.kept <= w.charged+1<<20 {
		return nil
	}
	return w.check()
}

// prepare returns a table as it is to be read: expanded, and in order of time.
func (w *worker) prepare(t *Table) (*Table, error) {
	if t.expand != nil {
		return t.expand(w, t)
	}
	return t.sorted(), nil
}

// pass reads tables on all cores, and keeps a state of type S on each.
type pass[S any] struct {
	run   *Run
	start func(*worker) S
	read  func(S, *Table) error
	// arrange, if set, puts tables into the order in which they are best read.
	arrange func([]*Table)

	mu     sync.Mutex
	idle   []seat[S]
	states []S
	// span is the time from the source's first row to its last.
	span chrono.Interval
}

type seat[S any] struct {
	*worker
	state S
}

// over reads the tables of a source that have rows in the intervals.
func (p *pass[S]) over(ctx context.Context, source Source, need *Need) error {
	defer context.AfterFunc(ctx, func() { p.run.ended.Store(true) })()
	p.span = chrono.Never()
	err := source.Read(ctx, need, func(ctx context.Context, all []*Table) error {
		tables := p.within(all, need.Intervals)
		var next atomic.Int64
		reading, ctx := errgroup.WithContext(ctx)
		for range min(len(tables), runtime.GOMAXPROCS(0)) {
			reading.Go(func() (err error) {
				for i := next.Add(1); i <= int64(len(tables)) && err == nil; i = next.Add(1) {
					err = p.run.Do(ctx, func() error { return p.visit(tables[i-1]) })
				}
				return err
			})
		}
		return reading.Wait()
	})
	if ctx.Err() != nil {
		return context.Cause(ctx) // A table may have been left half read.
	}
	return err
}

func (p *pass[S]) within(all []*Table, intervals []chrono.Interval) (tables []*Table) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range all {
		if !t.echo {
			p.span = p.span.Hull(t.Span)
		}
		if len(chrono.Clip(intervals, t.Span)) > 0 {
			tables = append(tables, t)
		}
	}
	if p.arrange != nil {
		p.arrange(tables)
	}
	return tables
}

func (p *pass[S]) visit(t *Table) (err error) {
	s := p.take()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("reading a segment, whose file may have been damaged: %v", fault)
		}
		s.lent, s.temporary = 0, 0
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, s)
	}()
	return p.read(s.state, t)
}

func (p *pass[S]) take() seat[S] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		s := p.idle[last]
		p.idle = p.idle[:last]
		return s
	}
	w := &worker{run: p.run, scratch: new(scratch), verdicts: map[sharedTest][]uint8{}, hashes: map[sharedHashes][]uint64{}}
	p.states = append(p.states, p.start(w))
	return seat[S]{w, p.states[len(p.states)-1]}
}

// Tables is a Source that holds its tables itself.
type Tables []*Table

// Read implements Source.
func (t Tables) Read(ctx context.Context, _ *Need, use func(context.Context, []*Table) error) error {
	return use(ctx, t)
}

// Union is the rows of several sources.
type Union []Source

// Read implements Source.
func (u Union) Read(ctx context.Context, need *Need, use func(context.Context, []*Table) error) error {
	for _, source := range u {
		if err := source.Read(ctx, need, use); err != nil {
			return err
		}
	}
	return nil
}
