package readout

import (
	"context"
	"math"
	"sort"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// MaxGroups bounds the values of the property that results are grouped by.
const MaxGroups = 1000

const (
	// maxSeenGroups ends the reading of a hopeless property early. It leaves room
	// for values that are only in exposures which lose a tie.
	maxSeenGroups = 10 * MaxGroups
	// maxGroupRows bounds an answer's groups times its variants and metrics.
	maxGroupRows = 100_000
	// maxGroupMoments bounds the moments that grouping adds in one shard, to 80 MB.
	maxGroupMoments = 1 << 19
)

func (q *Query) tooManyGroups() error {
	return invalid("by: %q has more than %d values among the units", q.By, MaxGroups)
}

// label is one property of each unit's first exposure.
type label struct {
	property string
	spell    func(value.Value) string
	texts    []string
	numbers  map[string]uint32
	// of is each unit's index in texts.
	of []uint32

	// dim is the column in the block being read, and byCode its codes' indexes plus one.
	dim    *segment.Dim
	byCode []uint32
}

func (l *label) at(row int) uint32 {
	code := l.dim.Codes.At(row)
	if l.byCode[code] == 0 {
		text := l.spell(l.dim.Value(code))
		if _, known := l.numbers[text]; !known {
			l.numbers[text], l.texts = uint32(len(l.texts)), append(l.texts, text)
		}
		l.byCode[code] = l.numbers[text] + 1
	}
	return l.byCode[code] - 1
}

// labels divides units by more than their variant.
type labels struct {
	*Scan
	// all is the strata, then the cluster, then the group.
	all []*label
	// phase is each unit's, or unlabelled.
	phase []uint32
}

const unlabelled = math.MaxUint32

// newLabels returns nil if the variant is all that tells units apart. Strata and
// clusters are spelled as assignment spells them, where 42 is "42".
func (s *Scan) newLabels() *labels {
	l := &labels{Scan: s}
	add := func(property string, spell func(value.Value) string) {
		if property != "" {
			l.all = append(l.all, &label{property: property, spell: spell, numbers: map[string]uint32{}})
		}
	}
	for _, property := range s.Experiment.Strata {
		add(property, func(v value.Value) string { return string(jsonscan.AppendQuote(nil, string(v.AppendText(nil)))) })
	}
	add(s.Experiment.Cluster, func(v value.Value) string {
		if v.Kind == value.Missing {
			return ""
		}
		return string(v.AppendText(nil))
	})
	add(s.By, func(v value.Value) string { return string(v.AppendJSON(nil)) })
	if len(l.all) == 0 && len(s.Phases) < 2 {
		return nil
	}
	return l
}

// sort fills the roll's cells.
func (l *labels) sort(ctx context.Context, r *roll, blocks []*segment.Block, standing []uint8) error {
	l.phase = ordinalPool.get(len(standing))
	defer ordinalPool.put(l.phase)
	for _, one := range l.all {
		one.of = ordinalPool.get(len(standing))
		defer ordinalPool.put(one.of)
	}
	for b := range l.walk(blocks, l.reset) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := l.read(b, standing, r.exposed.times); err != nil {
			return err
		}
	}
	// A cell's number comes of pairing one label at a time with those before it.
	pairs, groups := make([]numbering, len(l.all)+1), map[string]bool{}
	var keys []Key
	var sizes []int64
	cellOf := ordinalPool.zeros(len(standing))
	defer ordinalPool.put(cellOf)
	for unit, own := range standing {
		if !counts(own) {
			continue
		}
		cell := pairs[0].of(l.phase[unit], uint32(own))
		for i, one := range l.all {
			cell = pairs[i+1].of(cell, one.of[unit])
		}
		if int(cell) == len(keys) {
			keys, sizes = append(keys, l.key(unit, own)), append(sizes, 0)
			if groups[keys[cell].Group] = true; len(groups) > MaxGroups {
				return l.tooManyGroups()
			}
			if l.By != "" && (len(keys)-len(pairs[len(l.all)-1].known))*len(l.recipes) > maxGroupMoments {
				return invalid("by: %q has too many values for this experiment's phases, strata, clusters and metrics", l.By)
			}
		}
		cellOf[unit], sizes[cell] = cell+1, sizes[cell]+1
	}
	sortMembers(r, keys, sizes, cellOf)
	return nil
}

func (l *labels) reset(lo, hi int) {
	fill(l.phase[lo:hi], unlabelled)
	for _, one := range l.all {
		clear(one.of[lo:hi])
	}
}

// read labels the units whose first exposure is in a block. Of several at that
// time, the one with the least phase and labels is the first.
func (l *labels) read(b *segment.Block, standing []uint8, exposed []int64) error {
	for _, one := range l.all {
		one.dim = b.Dim(one.property, &l.snapshot.Units)
		one.byCode = append(one.byCode[:0], make([]uint32, one.dim.Size)...)
	}
	variants, stated := l.variantsOf(b), b.Num(schemas.PhaseProperty, &l.snapshot.Units)
	for lo, hi := range runs(b, l.start, l.end) {
		for i, seen := range variants.of(lo, hi) {
			row := lo + i
			unit := b.Units[row]
			if seen == unexposed || seen != standing[unit] || b.Times[row] != exposed[unit] {
				continue
			}
			if phase := l.phaseOf(stated.At(row), b.Times[row]); phase < l.phase[unit] || (phase == l.phase[unit] && l.less(row, unit)) {
				l.phase[unit] = phase
				for _, one := range l.all {
					one.of[unit] = one.at(row)
				}
			}
		}
		if l.By != "" && len(l.all[len(l.all)-1].texts) > maxSeenGroups {
			return l.tooManyGroups()
		}
	}
	return nil
}

func (l *labels) less(row int, unit uint32) bool {
	for _, one := range l.all {
		if own := one.at(row); own != one.of[unit] {
			return one.texts[own] < one.texts[one.of[unit]]
		}
	}
	return false
}

// phaseOf returns the phase that an exposure states, or else that of its time.
func (l *labels) phaseOf(stated float64, time int64) uint32 {
	switch {
	case len(l.Phases) < 2:
		return 0
	case stated >= 0 && stated < float64(len(l.Phases)):
		return uint32(stated)
	}
	return uint32(sort.Search(len(l.Phases), func(i int) bool { return l.Phases[i].Start > time }) - 1)
}

func (l *labels) key(unit int, standing uint8) Key {
	key, rest := Key{Variant: int(standing - 1), Phase: int(l.phase[unit])}, l.all
	next := func() (text string) {
		text, rest = rest[0].texts[rest[0].of[unit]], rest[1:]
		return text
	}
	for range l.Experiment.Strata {
		key.Stratum += "," + next()
	}
	if key.Stratum != "" {
		key.Stratum = "[" + key.Stratum[1:] + "]"
	}
	if l.Experiment.Cluster != "" {
		key.Cluster = next()
	}
	if l.By != "" {
		key.Group = next()
	}
	return key
}
