package query

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/chrono"
)

// worker holds what reading a table takes. A pass has one for each core that it uses.
type worker struct {
	run     *Run
	scratch *scratch
	// lent counts the buffers that are in use, and mostLent those that ever were.
	lent, mostLent int
	candidates     []uint32
	verdicts       map[sharedTest][]uint8
	hashes         map[sharedHashes][]uint64
	// kept and temporary are the bytes in use for the pass and for the present
	// table, and charged is how many the run knows of.
	kept, temporary, charged int
}

// buffer lends one until the next table.
func (w *worker) buffer() *buffer {
	if w.lent++; w.lent > w.mostLent {
		w.mostLent, w.kept = w.lent, w.kept+4*frameRows
	}
	if w.lent > len(w.scratch.buffers) {
		w.scratch.buffers = append(w.scratch.buffers, new(buffer))
	}
	return w.scratch.buffers[w.lent-1]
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
func (p *pass[S]) over(ctx context.Context, source Local, need *Need) error {
	defer context.AfterFunc(ctx, func() { p.run.ended.Store(true) })()
	p.span = chrono.Never()
	err := source(ctx, need, func(ctx context.Context, all []*Table) error {
		turns := inTurns(p.within(all, need.Intervals))
		var next atomic.Int64
		reading, ctx := errgroup.WithContext(ctx)
		for range min(len(turns), runtime.GOMAXPROCS(0)) {
			reading.Go(func() (err error) {
				for i := next.Add(1); i <= int64(len(turns)) && err == nil; i = next.Add(1) {
					err = p.run.Do(ctx, func() error { return p.visit(turns[i-1]) })
				}
				return err
			})
		}
		return reading.Wait()
	})
	for _, s := range p.idle {
		scratches.Put(s.scratch)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx) // A table may have been left half read.
	}
	return err
}

// inTurns cuts tables into what is read in one turn at the gate. A turn costs more than a small table does.
func inTurns(tables []*Table) (turns [][]*Table) {
	const turnRows, rowsPerTable = 1 << 14, 256
	from, rows := 0, 0
	for i, t := range tables {
		if rows += rowsPerTable + len(t.Times); rows >= turnRows || i == len(tables)-1 {
			turns, from, rows = append(turns, tables[from:i+1]), i+1, 0
		}
	}
	return turns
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

func (p *pass[S]) visit(tables []*Table) (err error) {
	s := p.take()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("reading a segment, whose file may have been damaged: %v", fault)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, s)
	}()
	for i := 0; i < len(tables) && err == nil && !p.run.ended.Load(); i++ {
		s.lent, s.temporary = 0, 0
		err = p.read(s.state, tables[i])
	}
	return err
}

func (p *pass[S]) take() seat[S] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		s := p.idle[last]
		p.idle = p.idle[:last]
		return s
	}
	w := &worker{run: p.run, scratch: scratches.Get().(*scratch), verdicts: map[sharedTest][]uint8{}, hashes: map[sharedHashes][]uint64{}}
	p.states = append(p.states, p.start(w))
	return seat[S]{w, p.states[len(p.states)-1]}
}
