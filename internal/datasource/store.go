package datasource

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Why a call may be refused.
var (
	ErrNotFound = errors.New("there is no imported datasource")
	ErrInvalid  = errors.New("the import is refused")
)

// Store is safe for concurrent use, from any number of processes.
type Store struct {
	// OnDemand is set before the first call, if at all.
	OnDemand OnDemand

	bucket bucket.Bucket
	// changed wakes Maintain.
	changed chan struct{}

	mu     sync.Mutex
	chains map[string]*chain
}

// NewStore returns the datasources of a bucket.
func NewStore(b bucket.Bucket) *Store {
	return &Store{bucket: b, changed: make(chan struct{}, 1), chains: map[string]*chain{}}
}

// chain is one datasource in this process.
type chain struct {
	bucket   bucket.Bucket
	folder   folder
	name     string
	onDemand OnDemand

	mu      sync.Mutex
	current *version
}

// version is a manifest with its segments open, in the same order. It holds each once.
type version struct {
	*manifest
	files  []*segment.File
	tables query.Tables
}

// chain returns nil if the name has never been used, unless create is set.
func (s *Store) chain(ctx context.Context, name string, create bool) (*chain, error) {
	s.mu.Lock()
	c := s.chains[name]
	s.mu.Unlock()
	if err := CheckName(name); err != nil && create {
		return nil, fmt.Errorf("%w: the name: %w", ErrInvalid, err)
	} else if err != nil || c != nil {
		return c, nil
	}
	c = &chain{bucket: s.bucket, folder: folderOf(name), name: name, onDemand: s.OnDemand, current: &version{manifest: new(manifest)}}
	if m, err := c.folder.newest(ctx, s.bucket, c.current.manifest); err != nil || (m.Number == 0 && !create) {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.chains[name] == nil {
		s.chains[name] = c
	}
	return s.chains[name], nil
}

// CheckName returns why an imported datasource cannot have a name.
func CheckName(name string) error {
	const longest = 100
	if err := schemas.CheckName(name); err != nil {
		return err
	} else if len(name) > longest {
		return fmt.Errorf("it is longer than %d bytes", longest)
	}
	return nil
}

// Open returns a datasource as it is now. It stays so until release is called.
func (s *Store) Open(ctx context.Context, name string) (_ *druid.Datasource, release func(), err error) {
	v, err := s.hold(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	return &druid.Datasource{Source: query.Local(v.Read), Schema: v.Schema}, v.release, nil
}

func (s *Store) hold(ctx context.Context, name string) (*version, error) {
	c, err := s.chain(ctx, name, false)
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		err = c.refresh(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("datasource %s: %w", name, err)
	} else if c == nil || len(c.current.files) == 0 {
		return nil, fmt.Errorf("%w %.100q", ErrNotFound, name)
	}
	for _, f := range c.current.files {
		f.Hold()
		c.shelve(f)
	}
	return c.current, nil
}

// Read is a query.Local. It fails if a file was damaged while it was being read.
func (v *version) Read(ctx context.Context, need *query.Need, use func(context.Context, []*query.Table) error) error {
	var pins segment.Pins
	defer pins.Release()
	tables, err := v.within(ctx, need, &pins)
	if err == nil {
		err = tables.Read(ctx, need, use)
	}
	for i := 0; err == nil && i < len(v.files); i++ {
		err = v.files[i].Check()
	}
	return err
}

func (v *version) release() {
	for _, f := range v.files {
		f.Release()
	}
}

// refresh makes the newest manifest current, and opens again any file that is damaged.
func (c *chain) refresh(ctx context.Context) error {
	var failed error
	for m := c.current.manifest; ; {
		newest, err := c.folder.newest(ctx, c.bucket, m)
		switch {
		case err != nil:
			return err
		case newest == m && failed != nil:
			return failed
		case newest == m && !slices.ContainsFunc(c.current.files, func(f *segment.File) bool { return f.Check() != nil }):
			return nil
		}
		next, err := c.load(ctx, newest)
		if err == nil {
			c.install(next)
			return nil
		}
		m, failed = newest, err // A file may have gone with a still newer manifest.
	}
}

// load opens a manifest's segments, sharing those that are open.
func (c *chain) load(ctx context.Context, m *manifest) (*version, error) {
	open := map[string]*segment.File{}
	for _, f := range c.current.files {
		open[f.Name] = f
	}
	v := &version{manifest: m}
	for _, e := range m.Segments {
		f := open[e.Name]
		if f != nil && f.Check() == nil {
			f.Hold()
		} else {
			var err error
			if f, err = c.openFile(ctx, e.Name); err != nil {
				v.release()
				return nil, err
			}
		}
		v.files = append(v.files, f)
		t, err := tableOf(ctx, f, e.Replaced)
		if err != nil {
			v.release()
			return nil, err
		}
		v.tables = append(v.tables, t)
		c.shelve(f)
	}
	return v, nil
}

// openFile fetches a file again if the local copy is damaged.
func (c *chain) openFile(ctx context.Context, name string) (f *segment.File, err error) {
	key := c.folder.key("files", name)
	for range 2 {
		file, failed := c.bucket.Open(ctx, key)
		if failed != nil {
			return nil, failed
		}
		if f, err = segment.Open(name, file, new(segment.Units)); !errors.Is(err, wire.ErrCorrupt) {
			break
		}
		c.bucket.Drop(key)
	}
	if err == nil && (len(f.Blocks) != 1 || f.Blocks[0].Filing != schemas.Unfiled) {
		f.Release()
		err = fmt.Errorf("%w: it is not one block without units", wire.ErrCorrupt)
	}
	if err != nil {
		return nil, fmt.Errorf("segment %s: %w", name, err)
	}
	return f, nil
}

// tableOf returns a segment's rows, less those that were replaced.
func tableOf(ctx context.Context, f *segment.File, replaced []chrono.Interval) (*query.Table, error) {
	if len(replaced) > 0 {
		if err := f.Pin(ctx, true); err != nil {
			return nil, err
		}
		defer f.Unpin()
	}
	return query.TableOf(without(f.Blocks[0], replaced), nil), nil
}

func without(b *segment.Block, replaced []chrono.Interval) *segment.Block {
	var hidden []uint32
	for _, i := range replaced {
		for row, end := b.Between(chrono.Micros(i.Start), chrono.Micros(i.End)); row < end; row++ {
			hidden = append(hidden, uint32(row))
		}
	}
	return b.Hiding(hidden)
}

// install makes a version current. The files that it lacks are removed once the last query
// that reads them has ended. Another process reads on from the file that it has open.
func (c *chain) install(next *version) {
	listed := map[string]bool{}
	for _, e := range next.Segments {
		listed[e.Name] = true
	}
	for _, f := range c.current.files {
		if listed[f.Name] {
			f.Release()
		} else {
			f.Retire(func() { c.remove(f.Name) })
		}
	}
	c.current = next
}

func (c *chain) remove(name string) {
	_ = c.bucket.Delete(context.Background(), c.folder.key("files", name)) // A sweep takes what is left.
}

// Info describes an imported datasource.
type Info struct {
	Name     string   `json:"name"`
	Rows     int      `json:"rows"`
	Segments int      `json:"segments"`
	Bytes    int      `json:"bytes"`
	Interval string   `json:"interval"`
	Imports  []Import `json:"imports"`
}

// Describe returns a datasource's Info.
func (s *Store) Describe(ctx context.Context, name string) (*Info, error) {
	v, err := s.hold(ctx, name)
	if err != nil {
		return nil, err
	}
	defer v.release()
	info, span := &Info{Name: name, Rows: v.rows(), Segments: len(v.files), Imports: v.Imports}, v.tables[0].Span
	for i, t := range v.tables {
		info.Bytes, span = info.Bytes+v.files[i].Size(), span.Hull(t.Span)
	}
	info.Interval = span.String()
	return info, nil
}

func (v *version) rows() (rows int) {
	for _, t := range v.tables {
		rows += len(t.Times) - len(t.Hidden)
	}
	return rows
}

// Names lists the datasources, without opening their segments.
func (s *Store) Names(ctx context.Context) (names []string, err error) {
	folders, err := s.bucket.List(ctx, namesFolder)
	for i := 0; err == nil && i < len(folders); i++ {
		var m *manifest
		name, _ := hex.DecodeString(folders[i]) // What is not ours has no manifest.
		if m, err = folder(folders[i]).newest(ctx, s.bucket, new(manifest)); err == nil && len(m.Segments) > 0 {
			names = append(names, string(name))
		}
	}
	return names, err
}
