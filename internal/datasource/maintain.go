package datasource

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/segment"
)

const (
	// A segment of under smallRows is merged with its like once there are fanIn,
	// into one of at most mergedRows.
	smallRows, fanIn, mergedRows = 50_000, 4, 2_000_000
	// scrubInterval is how often each open segment is read again against its checksum.
	scrubInterval = 24 * time.Hour
)

// Maintain merges small segments and rewrites partly replaced ones, after each import
// through this process, until ctx ends. Now and then it verifies those that are open.
func (s *Store) Maintain(ctx context.Context, log *slog.Logger) {
	scrubs := time.NewTicker(scrubInterval)
	defer scrubs.Stop()
	for {
		scrub := false
		select {
		case <-s.changed:
		case <-scrubs.C:
			scrub = true
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		names := slices.Collect(maps.Keys(s.chains))
		s.mu.Unlock()
		for _, name := range names {
			if err := s.Tidy(ctx, name, scrub); err != nil && ctx.Err() == nil {
				log.Warn("a datasource could not be tidied", "datasource", name, "error", err)
			}
		}
	}
}

// Tidy compacts a datasource, and removes what imports stored and never committed.
func (s *Store) Tidy(ctx context.Context, name string, verify bool) error {
	c, err := s.chain(ctx, name, false)
	if c == nil {
		return err
	}
	for more := true; more; verify = false {
		v, err := s.hold(ctx, name)
		if errors.Is(err, ErrNotFound) {
			return c.sweep(ctx, nil)
		} else if err != nil {
			return err
		}
		for i := 0; verify && i < len(v.files); i++ {
			_ = v.files[i].Verify() // The file remembers, and the next refresh fetches it again.
			v.files[i].Shed()
		}
		more, err = s.compact(ctx, name, c, v)
		if err == nil && !more {
			err = c.sweep(ctx, v.Segments)
		}
		if v.release(); err != nil {
			return err
		}
	}
	return nil
}

// compactable returns the positions of the segments to merge next.
func (v *version) compactable() (chosen []int) {
	rows := 0
	for i, t := range v.tables {
		if len(t.Hidden) > 0 {
			return []int{i}
		}
		if len(t.Times) < smallRows && rows+len(t.Times) <= mergedRows {
			chosen, rows = append(chosen, i), rows+len(t.Times)
		}
	}
	if len(chosen) < fanIn {
		return nil
	}
	return chosen
}

func (s *Store) compact(ctx context.Context, name string, c *chain, v *version) (did bool, err error) {
	chosen := v.compactable()
	if len(chosen) == 0 {
		return false, nil
	}
	var blocks []*segment.Block
	pins := segment.Pins{Force: true}
	defer pins.Release()
	for _, i := range chosen {
		if err := cmp.Or(pins.Add(ctx, v.files[i].Blocks[0]), v.files[i].Verify()); err != nil {
			return false, err
		}
		blocks = append(blocks, without(v.files[i].Blocks[0], v.Segments[i].Replaced))
	}
	merged, err := segment.Merge(blocks)
	if err != nil {
		return false, err
	}
	file, err := s.Put(ctx, name, segment.DraftOf(merged).Write)
	if err != nil {
		return false, err
	}
	isInput := func(e entry) bool {
		return slices.ContainsFunc(chosen, func(i int) bool {
			return v.Segments[i].Name == e.Name && slices.Equal(v.Segments[i].Replaced, e.Replaced)
		})
	}
	overtaken := false
	err = c.change(ctx, func(now *version) (*manifest, error) {
		rest := slices.DeleteFunc(slices.Clone(now.Segments), isInput)
		if overtaken = len(rest)+len(chosen) != len(now.Segments); overtaken {
			return now.manifest, nil
		}
		return &manifest{Schema: now.Schema, Imports: now.Imports, Segments: append(rest, entry{Name: file})}, nil
	}, func(_, _ *version) {})
	if overtaken {
		c.remove(file)
	}
	return true, err
}

func (c *chain) sweep(ctx context.Context, listed []entry) error {
	names, err := c.bucket.List(ctx, c.folder.key("files"))
	for _, name := range names {
		if stored, _ := age(name); stored > 2*commitWithin && !slices.ContainsFunc(listed, func(e entry) bool { return e.Name == name }) {
			c.remove(name)
		}
	}
	return err
}
