package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/wire"
)

// Why rows may be out of a reader's reach.
var (
	ErrDropped   = errors.New("rows have been dropped")
	ErrCacheFull = errors.New("the segments that must be fetched do not fit in --on-demand-cache just now; ask about less time, or raise it")
)

// Dropped is the error of a reader that needs rows from before a horizon.
func Dropped(datasource string, horizon int64) error {
	return fmt.Errorf("%w: %s has none from before %s, and this answer would depend on them",
		ErrDropped, datasource, time.UnixMicro(horizon).UTC().Format(time.RFC3339))
}

// Cache bounds the local copies of the segments that are fetched on demand. It is safe for concurrent use.
//
// A file that leaves it keeps its blocks and its addresses, with nothing behind them. What a
// block says of itself can still be read, but its rows only while it is pinned.
type Cache struct {
	// Limit is in bytes.
	Limit int64

	mu   sync.Mutex
	used int64
	// present holds when each file with a copy was last used.
	present map[*File]time.Time
}

// Origin is where a file can be had again.
type Origin struct {
	Cache *Cache
	Open  func(context.Context) (*os.File, error)
	// Forget removes the local copy.
	Forget func()
}

// Used returns the bytes of the copies.
func (c *Cache) Used() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

// admit counts a file as present, and removes the copies that were used longest ago until all fit.
// Unless forced, it refuses if they do not, except for a file that would be alone.
func (c *Cache) admit(f *File, used time.Time, force bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trim(int64(f.Size())); !force && c.used > 0 && c.used+int64(f.Size()) > c.Limit {
		return false
	} else if c.present == nil {
		c.present = map[*File]time.Time{}
	}
	c.present[f], c.used = used, c.used+int64(f.Size())
	return true
}

func (c *Cache) trim(room int64) {
	if c.used+room <= c.Limit {
		return
	}
	for _, f := range slices.SortedFunc(maps.Keys(c.present), func(a, b *File) int { return c.present[a].Compare(c.present[b]) }) {
		if c.used+room > c.Limit && f.evict() {
			c.drop(f)
		}
	}
}

func (c *Cache) drop(f *File) {
	if _, ok := c.present[f]; ok {
		delete(c.present, f)
		c.used -= int64(f.Size())
	}
}

func (c *Cache) remove(f *File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(f)
}

// settle notes that a file has been read, if it has, and comes back within the limit.
func (c *Cache) settle(f *File, read bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.present[f]; ok && read {
		c.present[f] = time.Now()
	}
	c.trim(0)
}

// Span returns the first and the last time of the file's rows.
func (f *File) Span() (first, last int64) {
	return slices.MinFunc(f.Blocks, func(a, b *Block) int { return cmp.Compare(a.MinTime, b.MinTime) }).MinTime,
		slices.MaxFunc(f.Blocks, func(a, b *Block) int { return cmp.Compare(a.MaxTime, b.MaxTime) }).MaxTime
}

// Shelve has a file that the caller holds fetched on demand from now on, if all its rows are
// older than an age. Whoever reads its rows must have pinned it, even from before this call.
func (f *File) Shelve(age time.Duration, origin func() Origin) {
	if f.origin.Load() != nil {
		return
	} else if _, last := f.Span(); last >= time.Now().Add(-age).UnixMicro() {
		return
	}
	if o := origin(); f.origin.CompareAndSwap(nil, &o) {
		o.Cache.admit(f, time.Time{}, true)
		o.Cache.settle(f, false)
	}
}

func (f *File) evict() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pins > 0 || f.mapping.Vacate() != nil {
		return false
	}
	_ = f.file.Close() // It was only read.
	f.file = nil
	f.origin.Load().Forget()
	return true
}

// pinIfPresent returns the local file, or nil without pinning.
func (f *File) pinIfPresent() *os.File {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil {
		f.pins++
	}
	return f.file
}

// Pin makes the rows of a file that the caller holds readable, until Unpin. With force it
// may take the cache past its limit.
func (f *File) Pin(ctx context.Context, force bool) error {
	if f.pinIfPresent() != nil {
		return nil
	}
	f.fetching.Lock()
	defer f.fetching.Unlock()
	if f.pinIfPresent() != nil {
		return nil
	}
	f.mu.Lock()
	f.pins++
	f.mu.Unlock()
	o, err := f.origin.Load(), ErrCacheFull
	if o.Cache.admit(f, time.Now(), force) {
		if err = f.fetch(ctx, o); err == nil {
			return nil
		}
		o.Forget()
		o.Cache.remove(f)
		err = fmt.Errorf("fetching segment %s: %w", f.Name, err)
	}
	f.unpin(false)
	return err
}

func (f *File) fetch(ctx context.Context, o *Origin) error {
	file, err := o.Open(ctx)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() != int64(f.Size()) {
		err = fmt.Errorf("%w: its size has changed", wire.ErrCorrupt)
	}
	if err == nil {
		err = f.mapping.Refill(file)
	}
	if err == nil {
		_, err = format.Body(f.mapping)
	}
	if err != nil {
		return errors.Join(err, f.mapping.Vacate(), file.Close())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.file, f.verified = file, info
	return nil
}

// Unpin undoes one Pin.
func (f *File) Unpin() { f.unpin(true) }

func (f *File) unpin(read bool) {
	f.mu.Lock()
	f.pins--
	f.mu.Unlock()
	if o := f.origin.Load(); o != nil {
		o.Cache.settle(f, read)
	}
}

// Pins is the files that one reader has pinned. It is safe for concurrent use.
type Pins struct {
	// Force is for a writer, which cannot be refused.
	Force bool

	mu    sync.Mutex
	files map[*File]bool
}

// Add pins the file of a block, if it has one.
func (p *Pins) Add(ctx context.Context, b *Block) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.file == nil || p.files[b.file] {
		return nil
	} else if err := b.file.Pin(ctx, p.Force); err != nil {
		return err
	} else if p.files == nil {
		p.files = map[*File]bool{}
	}
	p.files[b.file] = true
	return nil
}

// Only is Add that first lets all other files go.
func (p *Pins) Only(ctx context.Context, b *Block) error {
	p.mu.Lock()
	has := p.files[b.file]
	p.mu.Unlock()
	if !has {
		p.Release()
	}
	return p.Add(ctx, b)
}

// Release unpins them all.
func (p *Pins) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f := range p.files {
		f.Unpin()
	}
	clear(p.files)
}
