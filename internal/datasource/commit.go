package datasource

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/wire"
)

// A segment must be committed within commitWithin of being stored. After twice
// that, one that no manifest lists is swept away.
const commitWithin = 24 * time.Hour

var segmentName = regexp.MustCompile(`^(\d{1,12})-[a-z0-9]{20}\.segment$`)

func age(name string) (time.Duration, bool) {
	m := segmentName.FindStringSubmatch(name)
	if m == nil {
		return 0, false
	}
	seconds, _ := strconv.ParseInt(m[1], 10, 64) // The pattern has checked it.
	return time.Since(time.Unix(seconds, 0)), true
}

// Put stores a segment, which counts once a Commit names it.
func (s *Store) Put(ctx context.Context, datasource string, write func(io.Writer) error) (string, error) {
	if _, err := s.chain(ctx, datasource, true); err != nil { // So that it is swept if no commit follows.
		return "", err
	}
	name := fmt.Sprintf("%d-%s.segment", time.Now().Unix(), strings.ToLower(rand.Text()[:20]))
	return name, s.bucket.Create(ctx, folderOf(datasource).key("files", name), write)
}

// Commit is one import, whose segments have been stored.
type Commit struct {
	Import
	Segments []string     `json:"segments"`
	Schema   druid.Schema `json:"schema"`
	// Replace says that the earlier rows of the time that it covers are to go.
	Replace bool `json:"replace"`
}

// Outcome says what a Commit did.
type Outcome struct {
	Added    int `json:"added"`
	Replaced int `json:"replaced"`
	// Repeated says that the datasource had this import already.
	Repeated bool `json:"repeated"`
}

// Commit makes an import's rows count, all at once.
func (s *Store) Commit(ctx context.Context, name string, commit *Commit) (outcome Outcome, err error) {
	for i, file := range commit.Segments {
		if stored, ok := age(file); !ok || stored > commitWithin || slices.Contains(commit.Segments[:i], file) {
			return outcome, fmt.Errorf("%w: %.64q is not a segment that was stored in the last day, or is listed twice", ErrInvalid, file)
		}
	}
	c, err := s.chain(ctx, name, true)
	if err != nil {
		return outcome, err
	}
	commit.Covers, commit.Time = chrono.Condense(commit.Covers), time.Now().UTC()
	err = c.change(ctx, func(v *version) (*manifest, error) {
		// A call that is sent again finds its own segments there, unless they have been merged.
		listed := slices.ContainsFunc(v.Segments, func(e entry) bool { return slices.Contains(commit.Segments, e.Name) })
		known := slices.ContainsFunc(v.Imports, func(i Import) bool { return i.Fingerprint == commit.Fingerprint })
		if outcome = (Outcome{Repeated: listed || (known && !commit.Replace)}); !outcome.Repeated {
			return v.with(ctx, commit, &outcome)
		}
		for i := 0; !listed && i < len(commit.Segments); i++ {
			c.remove(commit.Segments[i])
		}
		return v.manifest, nil
	}, func(before, after *version) { outcome.Added = after.rows() - before.rows() + outcome.Replaced })
	if errors.Is(err, wire.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return outcome, err
}

func (v *version) with(ctx context.Context, commit *Commit, outcome *Outcome) (*manifest, error) {
	var replaced []chrono.Interval
	if commit.Replace {
		replaced = commit.Covers
	}
	next := &manifest{Schema: v.Schema}
	for i, e := range v.Segments {
		before := v.tables[i]
		if gone := chrono.Clip(replaced, before.Span); len(gone) > 0 {
			e.Replaced = chrono.Condense(slices.Concat(e.Replaced, gone))
			after, err := tableOf(ctx, v.files[i], e.Replaced)
			if err != nil {
				return nil, err
			}
			hidden := len(after.Hidden)
			if outcome.Replaced += hidden - len(before.Hidden); hidden == len(before.Times) {
				continue
			}
		}
		next.Segments = append(next.Segments, e)
	}
	if len(next.Segments) == 0 {
		next.Schema = commit.Schema
	} else if column := next.Schema.Absorb(&commit.Schema); column != "" {
		return nil, fmt.Errorf("%w: column %q holds sketches of another kind than the datasource's, or only one of the two holds sketches", ErrInvalid, column)
	}
	for _, earlier := range v.Imports {
		if earlier.Covers = chrono.Without(earlier.Covers, replaced); len(earlier.Covers) > 0 {
			next.Imports = append(next.Imports, earlier)
		}
	}
	for _, name := range commit.Segments {
		next.Segments = append(next.Segments, entry{Name: name})
	}
	next.Imports = append(next.Imports, commit.Import)
	return next, nil
}

// Delete removes an imported datasource.
func (s *Store) Delete(ctx context.Context, name string) error {
	missing := fmt.Errorf("%w %.100q", ErrNotFound, name)
	c, err := s.chain(ctx, name, false)
	if err != nil {
		return err
	} else if c == nil {
		return missing
	}
	// No segment is opened, so that even a damaged datasource can go.
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		last, err := c.folder.newest(ctx, c.bucket, c.current.manifest)
		if err != nil {
			return err
		} else if len(last.Segments) == 0 {
			return missing
		}
		next := &manifest{Number: last.Number + 1}
		if err := c.folder.publish(ctx, c.bucket, next); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		for _, e := range last.Segments {
			if !slices.ContainsFunc(c.current.Segments, func(open entry) bool { return open.Name == e.Name }) {
				c.remove(e.Name)
			}
		}
		c.install(&version{manifest: next})
		return nil
	}
}

// change publishes what edit makes of the newest version, unless that is the same manifest.
// Nothing is published that cannot be opened.
func (c *chain) change(ctx context.Context, edit func(*version) (*manifest, error), done func(before, after *version)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		m, err := edit(c.current)
		if err != nil || m == c.current.manifest {
			return err
		}
		if m.Number = c.current.Number + 1; len(c.current.Segments) > 0 {
			m.Horizon = max(m.Horizon, c.current.Horizon)
		}
		next, err := c.load(ctx, m)
		if err != nil {
			return err
		}
		if err = c.folder.publish(ctx, c.bucket, m); err == nil {
			done(c.current, next)
			c.install(next)
			return nil
		}
		if next.release(); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}
