// Package monoid holds every aggregate, written once. The same states fold a
// window, merge shards and answer queries. The zero value of each is its
// identity, and Merge is associative and commutative, to rounding.
package monoid

import (
	"math"

	"github.com/splitfold/splitfold/internal/wire"
)

// Kind names a monoid. The numbers are stored in partials.
type Kind uint8

// The monoids.
const (
	KindCount Kind = iota
	KindSum
	KindMin
	KindMax
	KindMoments
	KindUniques
	KindQuantiles
	kinds
)

var names = [kinds]string{"count", "sum", "min", "max", "moments", "uniques", "quantiles"}

// Names lists the monoids as definitions spell them, in order of Kind.
func Names() []string { return append([]string(nil), names[:]...) }

func (k Kind) String() string { return names[k] }

// Valid reports whether k is a known monoid.
func (k Kind) Valid() bool { return k < kinds }

// State is a monoid's value. No method is safe for concurrent use.
type State interface {
	// Merge folds in a state of the same kind, which keeps its value.
	Merge(other State)
	// Append appends the encoding that Decode reads.
	Append(dst []byte) []byte
	// Decode reads an encoding into an empty state.
	Decode(r *wire.Reader)
	// Result is the aggregate in a form fit for JSON; nil if there is none.
	Result() any
	// Size estimates the memory held, in bytes.
	Size() int
}

// Numeric is a State that aggregates numbers. Add takes finite ones.
type Numeric interface {
	State
	Add(x float64)
}

// Sketch is a State whose Result cannot be merged further, so that its
// readers need the sketch itself.
type Sketch interface {
	State
	// Export returns the sketch in the format of the library that defines it.
	Export() []byte
}

// New returns the identity of a monoid.
func New(k Kind) State {
	switch k {
	case KindSum:
		return new(Sum)
	case KindMin:
		return new(Min)
	case KindMax:
		return new(Max)
	case KindMoments:
		return new(Moments)
	case KindUniques:
		return new(Uniques)
	case KindQuantiles:
		return new(Quantiles)
	default:
		return new(Count)
	}
}

// Renew returns the identity of a monoid, in the memory of one of its states where that is worth it.
func Renew(k Kind, old State) State {
	switch old := old.(type) {
	case *Count:
		*old = Count{}
	case *Sum:
		*old = Sum{}
	case *Uniques:
		*old = Uniques{hashes: old.hashes[:0]}
	default:
		return New(k)
	}
	return old
}

// Skip reads past an encoding, which for a sketch costs far less than to decode it.
func Skip(k Kind, r *wire.Reader) {
	switch k {
	case KindUniques:
		for range r.Count(8) {
			r.Fixed()
		}
		r.Bytes()
	case KindQuantiles:
		r.Bytes()
	default:
		New(k).Decode(r)
	}
}

// finite returns x, or nil where JSON has no such number.
func finite(x float64) any {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return nil
	}
	return x
}
