// Package pool lends slices by size class, for callers that need memory of any size.
package pool

import (
	"math/bits"
	"sync"
)

// Of lends slices of T. The zero value is ready, and safe for concurrent use.
type Of[T any] struct {
	// Class c holds capacities from 1<<c up to twice that.
	classes [bits.UintSize]sync.Pool
}

// Get returns n elements, which hold whatever they did when they were put back. A new
// slice's capacity is a power of two.
func (p *Of[T]) Get(n int) []T {
	class := bits.Len(uint(max(n, 1) - 1))
	if s, ok := p.classes[class].Get().(*[]T); ok {
		return (*s)[:n]
	}
	return make([]T, n, 1<<class)
}

// Put takes back a slice that nobody uses any more. It need not be from Get.
func (p *Of[T]) Put(s []T) {
	if cap(s) > 0 {
		p.classes[bits.Len(uint(cap(s)))-1].Put(&s)
	}
}
