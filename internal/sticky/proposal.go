package sticky

import (
	"slices"

	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Proposal asks a partition to enrol a unit, to erase it, or to give quota away. An
// empty one only shows that the partition answers.
type Proposal struct {
	Unit
	Picks []Pick
	// Released lists experiments that the unit holds and that have ended.
	Released []uint32
	Gifts    []Gift
	// Erased, in seconds since the epoch, is set to erase a user.
	Erased int64
	// Retired is set to remove some entries of an experiment, which then takes no more.
	Retired uint32
}

// Pick proposes one entry.
type Pick struct {
	Entry
	// Capped says that the partition may use or give away only Allowance units.
	Capped    bool
	Allowance int64
}

// Gift asks for half of the quota that a partition has to spare.
type Gift struct {
	Experiment uint32
	To         int32
	Allowance  int64
	// Given is the total that the partition was seen to have given. The gift is
	// made only if that still holds, so that many servers asking at once get one.
	Given int64
}

// Allowance returns a partition's even share of a cap. Quota that the others
// have given it comes on top.
//
// That is all there is to a cap: a partition enrols or gives away no more than
// its share and what it was given, a gift is in the giver's table before anyone
// counts on it, and the shares add up to the cap. No share falls when the cap
// is raised, so a server with an older cap is only more careful.
func Allowance(limit int64, partition, partitions int) int64 {
	return (limit + int64(partitions-1-partition)) / int64(partitions)
}

// Spare returns how much of an allowance an account has left.
func (a *Account) Spare(allowance int64) int64 { return allowance - a.Used - a.TotalGiven() }

// Judge applies the proposal at an offset, and appends the records that say
// what it changed. A proposal that was judged already changes nothing.
func (t *Table) Judge(dst []Record, offset int64, p *Proposal) []Record {
	if offset < t.Next {
		return dst
	}
	t.Next = offset + 1
	if p.Erased != 0 && p.Kind == schemas.UserUnit {
		return t.erase(dst, offset, p)
	}
	if p.Retired != 0 {
		return t.retire(dst, offset, p.Retired)
	}
	var buffer [16]Arm
	held := slices.DeleteFunc(t.Held(buffer[:0], p.Unit), func(a Arm) bool { return t.retired[a.Experiment] != nil })
	for _, pick := range p.Picks {
		account := t.Account(pick.Experiment)
		if t.retired[pick.Experiment] != nil || (pick.Capped && account.Spare(pick.Allowance) <= 0) {
			continue
		}
		if slices.ContainsFunc(held, func(a Arm) bool { return a.Excludes(pick.Isolation) && !slices.Contains(p.Released, a.Experiment) }) {
			continue
		}
		if t.add(p.Unit, pick.Arm) {
			held = append(held, pick.Arm)
			dst = append(dst, Record{Key: p.Key(pick.Experiment), Value: pick.append(value(offset))})
		}
	}
	for _, g := range p.Gifts {
		if account := t.account(g.Experiment); t.retired[g.Experiment] == nil && account.TotalGiven() == g.Given && account.Spare(g.Allowance) > 0 {
			account.Given[g.To] += (account.Spare(g.Allowance) + 1) / 2
			dst = append(dst, giftRecord(g.Experiment, g.To, account.Given[g.To], offset))
		}
	}
	return dst
}

func giftRecord(experiment uint32, to int32, total, offset int64) Record {
	return Record{Key: appendUints([]byte{gift}, uint64(experiment), uint64(to), uint64(total)), Value: value(offset)}
}

// Encode returns the proposal as the value of a record.
func (p *Proposal) Encode() []byte {
	b := wire.AppendBytes(append(make([]byte, 0, 32+len(p.ID)+16*len(p.Picks)), format, byte(p.Kind)), p.ID)
	b = appendUints(b, uint64(len(p.Picks)))
	for _, pick := range p.Picks {
		limit := uint64(0)
		if pick.Capped {
			limit = uint64(pick.Allowance) + 1
		}
		b = appendUints(pick.append(b), limit)
	}
	b = appendUints(b, uint64(len(p.Released)))
	for _, experiment := range p.Released {
		b = appendUints(b, uint64(experiment))
	}
	b = appendUints(b, uint64(len(p.Gifts)))
	for _, g := range p.Gifts {
		b = appendUints(b, uint64(g.Experiment), uint64(g.To), uint64(g.Allowance), uint64(g.Given))
	}
	if p.Retired != 0 {
		b = appendUints(b, uint64(p.Erased), uint64(p.Retired))
	} else if p.Erased != 0 {
		b = appendUints(b, uint64(p.Erased))
	}
	return b
}

// Decode reads what Encode wrote. The proposal shares data's memory.
func (p *Proposal) Decode(data []byte) error {
	r, err := open(data)
	if err != nil {
		return err
	}
	*p = Proposal{Unit: Unit{Kind: schemas.UnitKind(r.Uint()), ID: r.Bytes()}, Picks: p.Picks[:0], Released: p.Released[:0], Gifts: p.Gifts[:0]}
	if p.Kind > ClusterKind {
		return wire.ErrCorrupt
	}
	for range r.Count(7) {
		var pick Pick
		pick.read(r)
		if limit := r.Uint(); limit > 0 {
			pick.Capped, pick.Allowance = true, int64(limit-1)
		}
		p.Picks = append(p.Picks, pick)
	}
	for range r.Count(1) {
		p.Released = append(p.Released, uint32(r.Uint()))
	}
	for range r.Count(4) {
		p.Gifts = append(p.Gifts, Gift{Experiment: uint32(r.Uint()), To: int32(r.Uint()), Allowance: int64(r.Uint()), Given: int64(r.Uint())})
	}
	if r.More() {
		p.Erased = int64(r.Uint())
	}
	if r.More() {
		p.Retired = uint32(r.Uint())
	}
	return r.Close()
}
