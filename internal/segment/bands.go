package segment

import (
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/schemas"
)

// A block is in order of time, and so in no order of unit. A reader with an array
// by ordinal then misses the cache at every row, once a shard has many units. Such a
// block is therefore stored a second time in bands, each with the rows of a range
// of ordinals, and without its texts, indexes and large dictionaries.
const (
	// BandUnits is how many ordinals a band spans.
	BandUnits = 1 << 18
	// Fewer bands than minBands, or thinner ones, would not repay their room.
	minBands, minBandRows = 3, 1024
	// maxBandValues is the largest dictionary whose column is in the bands.
	maxBandValues = 1024
)

// Bands returns blocks in which to read some fields of this one's rows: its bands, if
// it has any and they hold those fields, and else the block itself. A band cannot
// give Records.
func (b *Block) Bands(fields []string) []*Block {
	if b.bands == nil || slices.ContainsFunc(fields, func(name string) bool {
		c, _, _ := b.resolve(name)
		return c != nil && c.dict.Len() > maxBandValues
	}) {
		return []*Block{b}
	}
	return b.bands()
}

// hidingInBands returns what gives the block's bands, with its rows hidden in them too.
func (b *Block) hidingInBands() func() []*Block {
	return sync.OnceValue(func() []*Block {
		next, hidden := make([]uint32, largest(b.Units)/BandUnits+1), map[int][]uint32{}
		for row, rest := 0, b.Hidden; len(rest) > 0; row++ {
			band := int(b.Units[row] / BandUnits)
			if uint32(row) == rest[0] {
				hidden[band], rest = append(hidden[band], next[band]), rest[1:]
			}
			next[band]++
		}
		bands := slices.Clone(b.storedBands)
		for i, band := range bands {
			bands[i] = new(*band)
			bands[i].Hidden = hidden[band.Band-1]
		}
		return bands
	})
}

// bands writes those of a piece, given its units and what has been written of it.
func (w *writer) bands(p piece, units []uint32, whole *blockEntry) (entries []blockEntry) {
	if largest(units) < (minBands-1)*BandUnits {
		return nil
	}
	ends := make([]int, largest(units)/BandUnits+1)
	for _, unit := range units {
		ends[unit/BandUnits]++
	}
	count, total := 0, 0
	for band, rows := range ends {
		ends[band], total, count = total, total+rows, count+min(rows, 1)
	}
	if count < minBands || total < count*minBandRows {
		return nil
	}
	banded := &ordered{Block: p.light(whole), order: make([]uint32, total), rank: make([]uint32, p.Len())}
	fill(banded.rank, math.MaxUint32)
	for i, row := range p.order[p.lo:p.hi] {
		at := &ends[units[i]/BandUnits]
		banded.order[*at], banded.rank[row] = row, uint32(*at)
		*at++
	}
	plain, lo := &writer{file: w.file}, 0
	for _, hi := range ends {
		if hi > lo {
			entries = append(entries, plain.block(piece{banded, lo, hi}))
		}
		lo = hi
	}
	return entries
}

// light returns the block with only what its bands hold.
func (b *Block) light(whole *blockEntry) *Block {
	heavy := func(e columnEntry) bool { return e.DictEnds[1]/4 > maxBandValues }
	light := *b
	light.texts, light.fixed, light.properties = [textColumns]intern.List{}, slices.Clone(b.fixed), maps.Clone(b.properties)
	maps.DeleteFunc(light.properties, func(name string, _ *column) bool { return heavy(whole.Properties[name]) })
	for i, e := range whole.Fixed {
		if heavy(e) {
			light.fixed[i] = column{}
		}
	}
	return &light
}

// bands reads those that follow a block in the directory.
func (r *reader) bands(b *Block) {
	bands, rows := make([]*Block, r.directory.Count(1)), 0
	if len(bands) == 0 || !r.check(b.Filing != schemas.Unfiled) {
		return
	}
	for i := range bands {
		if bands[i] = r.block(); !r.check(bands[i].Key == b.Key && r.directory.Uint() == 0) || r.broken {
			return
		}
		bands[i].Band, rows = int(bands[i].Units[0]/BandUnits)+1, rows+bands[i].Len()
	}
	r.check(rows == b.Len())
	b.storedBands, b.bands = bands, func() []*Block { return bands }
}
