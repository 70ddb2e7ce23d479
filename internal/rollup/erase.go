package rollup

import (
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
)

// forget takes in the rows that a step has hidden. Their units' exposures are read
// again, and every window in which those units have an event is owed: an alias
// that is gone may have been what credited the others.
func (f *Folder) forget(step shard.Step) {
	for kind, units := range step.Hidden {
		for unit := range units.All {
			if int(unit) < len(f.exposures.heads[kind]) {
				f.exposures.heads[kind][unit] = 0
			}
		}
	}
	if step.Hidden[schemas.UserUnit] == nil && step.Hidden[schemas.AnonymousUnit] == nil {
		return
	}
	for b := range step.All() {
		erased := step.Hidden[b.Filing.Unit()]
		for row := 0; erased != nil && row < b.Len(); row++ {
			if !erased.Has(b.Units[row]) {
				continue
			}
			if b.Kind == schemas.Exposure {
				f.exposures.observe(f.pass.Frame, b, row, row+1, &step.Units)
			}
			for _, s := range f.states {
				if s.reads(b) {
					s.owe(s.number(b.Times[row]))
				}
			}
		}
	}
}
