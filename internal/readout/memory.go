package readout

import "sync"

// pool lends per-unit arrays. Fresh memory would cost more than the scan.
type pool[T any] struct{ free sync.Pool }

var (
	bytePool    pool[uint8]
	counterPool pool[uint16]
	ordinalPool pool[uint32]
	placePool   pool[int]
	timePool    pool[int64]
	floatPool   pool[float64]
	sievePool   = sync.Pool{New: func() any { return new(sieve) }}
)

// get returns an array that holds anything.
func (p *pool[T]) get(n int) []T {
	if s, ok := p.free.Get().(*[]T); ok && cap(*s) >= n {
		return (*s)[:n]
	}
	return make([]T, n, n+n/16) // Shards differ a little, and grow.
}

func (p *pool[T]) zeros(n int) []T {
	s := p.get(n)
	clear(s)
	return s
}

func (p *pool[T]) put(s []T) { p.free.Put(&s) }

func fill[T any](s []T, v T) {
	const stride = 4096 // What is copied stays in the cache.
	for i := range s[:min(len(s), stride)] {
		s[i] = v
	}
	for i := stride; i < len(s); i += stride {
		copy(s[i:], s[:stride])
	}
}

// numbering numbers keys from 0, in order of appearance. A few keys come again
// and again, so a table of recent ones stands before the map.
type numbering struct {
	known  map[uint64]uint32
	recent [1 << recentBits]struct {
		key  uint64
		next uint32 // the number plus one
	}
}

const recentBits = 10

func (n *numbering) of(high, low uint32) uint32 {
	key := uint64(high)<<32 | uint64(low)
	slot := &n.recent[key*0x9e3779b97f4a7c15>>(64-recentBits)]
	if slot.key != key || slot.next == 0 {
		slot.key, slot.next = key, n.find(key)+1
	}
	return slot.next - 1
}

func (n *numbering) find(key uint64) uint32 {
	number, ok := n.known[key]
	if !ok {
		if n.known == nil {
			n.known = map[uint64]uint32{}
		}
		number = uint32(len(n.known))
		n.known[key] = number
	}
	return number
}
