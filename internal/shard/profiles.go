package shard

import (
	"math"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/schemas"
)

// Moving is the revision of audiences while a plan is being applied.
const Moving = -1

// Profiles returns the profiles of a kind of unit. Unlike the snapshot they are
// live, so they may be ahead of it.
func (s *Snapshot) Profiles(kind schemas.UnitKind) *profile.Store { return &s.store.profiles[kind] }

// AudiencesNow is Audiences, live.
func (s *Snapshot) AudiencesNow() int64 { return s.store.audiences.Load() }

// Find returns, live, the ordinal of a unit.
func (s *Snapshot) Find(kind schemas.UnitKind, id string) (uint32, bool) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return s.store.units[kind].Find([]byte(id))
}

// ReadProfiles is Read for a caller that needs no rows. Its snapshot has no blocks,
// and costs the same however many segments there are.
func (s *Store) ReadProfiles(use func(*Snapshot) error) error {
	s.mu.Lock()
	snapshot, closed := s.bare(), s.closed
	s.mu.Unlock()
	if closed {
		return ErrClosed
	}
	return use(snapshot)
}

// applyProfiles takes the rows that Apply has numbered into the profiles.
func (s *Store) applyProfiles(b *schemas.Batch, rows []int, arrived time.Time) error {
	horizon := s.progress.Horizon // Only a writer changes it.
	for k, i := range rows {
		profiles := &s.profiles[b.Filings[i].Unit()]
		if b.Kinds[i] != schemas.Profile {
			if profiles.Activate(s.ordinals[k]); horizon != 0 && b.Times[i] < horizon && b.Kinds[i] == schemas.Event {
				s.remember(b.Filings[i].Unit(), s.ordinals[k])
			}
		} else if err := profiles.Change(s.ordinals[k], arrived, b.Properties.At(i)); err != nil {
			return err
		}
	}
	return nil
}

// number returns the ordinals of the users of a list, less those who were erased.
func (s *Store) number(users []string) (ordinals []uint32, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, user := range users {
		if id := []byte(user); !s.hasRoom(len(id)) {
			return nil, ErrFull
		} else if !s.gone(id) {
			ordinals = append(ordinals, s.units[schemas.UserUnit].Add(id))
			s.openSize += changeCost + len(id)
		}
	}
	s.snapshot = nil
	return ordinals, nil
}

// Stage sets aside a part of an upload.
func (s *Store) Stage(part *schemas.Part, arrived time.Time) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	ordinals, err := s.number(part.Users)
	list := profile.Staged(part.Upload, part.Audience)
	for _, ordinal := range ordinals {
		s.profiles[schemas.UserUnit].Stage(ordinal, arrived, list)
	}
	return err
}

// Follow makes the resets of a plan that the shard has not made yet. owns says
// which users are the shard's, and members which of them a snapshot takes.
func (s *Store) Follow(plan *schemas.AudiencePlan, owns func(user string) bool, members func(*Snapshot, schemas.Reset) (bitset.Pages, error)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	before, profiles := s.audiences.Load(), &s.profiles[schemas.UserUnit]
	if plan.Revision <= before {
		return nil
	}
	s.setAudiences(Moving)
	var users []string
	for _, a := range plan.Definitions {
		users = append(users, a.Users...)
	}
	slices.Sort(users) // Every owner must number them alike.
	ordinals, err := s.number(slices.DeleteFunc(users, func(user string) bool { return !owns(user) }))
	if err != nil {
		return err
	}
	var listed bitset.Pages
	for _, ordinal := range ordinals {
		listed.Add(ordinal)
	}
	profiles.Put(profile.Listed, listed)
	for _, reset := range plan.Resets {
		if reset.Revision > before { // Only records put anonymous ids on a list.
			s.profiles[schemas.AnonymousUnit].Put(reset.Name, nil)
		}
		switch {
		case reset.Revision <= before:
		case reset.Where == "":
			profiles.Move(profile.Staged(reset.Upload, reset.Name), reset.Name)
		default:
			if err := s.read(true, func(snapshot *Snapshot) error {
				taken, err := members(snapshot, reset)
				profiles.Put(reset.Name, taken)
				return err
			}); err != nil {
				return err
			}
		}
	}
	s.setAudiences(plan.Revision)
	return nil
}

func (s *Store) setAudiences(revision int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.audiences.Store(revision)
	s.snapshot = nil
}

// Sweep drops abandoned uploads and old events, and expires idle profiles.
func (s *Store) Sweep(sweep *schemas.Sweep) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.profiles[schemas.UserUnit].DropUploads(sweep.UploadsBefore)
	if err := s.drop(sweep.DropBefore); err != nil || sweep.IdleBefore == 0 {
		return err
	}
	return s.Read(func(snapshot *Snapshot) error {
		for kind := range schemas.UnitKinds {
			idle := s.profiles[kind].Idle(time.UnixMicro(sweep.IdleBefore))
			if idle == nil {
				continue
			}
			for b := range snapshot.Each(sweep.IdleBefore, math.MaxInt64) {
				if b.Filing.Unit() != kind {
					continue
				}
				for row, end := b.Between(sweep.IdleBefore, schemas.Latest); row < end; row++ {
					if b.Times[row] >= sweep.IdleBefore && !b.Hides(row) {
						idle.Remove(b.Units[row])
					}
				}
			}
			if err := s.Err(); err != nil {
				return err
			}
			s.profiles[kind].Expire(idle)
		}
		return nil
	})
}
