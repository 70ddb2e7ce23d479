package intake

import (
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// stagedBytes of a shard's rows move to the outbox together, under one lock.
const stagedBytes = 16 << 10

// Filer takes the records of one run to the outbox, in order. Its methods report
// whether the session goes on, and it is not used after one has said no.
type Filer struct {
	outbox *outbox
	// staged holds each shard's rows that the outbox lacks.
	staged []schemas.Batch
}

func (o *outbox) filer() *Filer {
	if f, ok := o.filers.Get().(*Filer); ok {
		return f
	}
	return &Filer{outbox: o, staged: make([]schemas.Batch, len(o.lanes))}
}

// File adds a valid record's rows.
func (f *Filer) File(kind schemas.Kind, r *schemas.Record, from schemas.Position) bool {
	if len(r.UserID) == 0 {
		return f.add(r.AnonymousID, kind, schemas.ByAnonymous, r, from)
	}
	return f.add(r.UserID, kind, schemas.ByUser, r, from) &&
		(len(r.AnonymousID) == 0 || kind == schemas.Profile || f.add(r.AnonymousID, kind, schemas.Alias, r, from))
}

func (f *Filer) add(unit []byte, kind schemas.Kind, filing schemas.Filing, r *schemas.Record, from schemas.Position) bool {
	shard := schemas.ShardOf(unit, len(f.staged))
	rows := &f.staged[shard]
	rows.Append(kind, filing, r, from)
	return rows.Size() < stagedBytes || f.move(shard)
}

func (f *Filer) move(shard int) bool {
	defer f.staged[shard].Reset()
	return f.outbox.add(shard, &f.staged[shard])
}

// Reject is File for a dead letter.
func (f *Filer) Reject(letter schemas.DeadLetter) bool { return f.outbox.reject(letter) }

// Pass has the end of the run committed, once all that was added has been sent. It uses the filer up.
func (f *Filer) Pass(run *topics.Run) {
	for shard := range f.staged {
		if f.staged[shard].Len() > 0 && !f.move(shard) {
			return
		}
	}
	f.outbox.passed(run)
	f.outbox.filers.Put(f)
}
