package rollup

import (
	"encoding/binary"
	"math"

	"github.com/splitfold/splitfold/internal/value"
)

// shortcut is the cell that a window and some codes led to lately. Most rollups have so
// few groups that this spares nearly every look-up.
type shortcut struct {
	window *window
	codes  uint32
	cell   *cell
}

// combine gives each credit one number for its codes. It returns nil if they do not fit, or a field has numbers.
func (p *pass) combine(by []value.Vector) []uint32 {
	p.combined = resize(p.combined, len(p.rows))
	clear(p.combined)
	radix := uint64(1)
	for _, v := range by {
		if v.Nums != nil {
			return nil
		} else if v.Codes == nil {
			continue
		}
		for i, code := range v.Codes {
			p.combined[i] += code * uint32(radix)
		}
		if radix *= uint64(v.Dict.Len()) + 1; radix > math.MaxUint32 {
			return nil
		}
	}
	return p.combined
}

func (p *pass) findCells() {
	by := make([]value.Vector, len(p.state.shape.By))
	for d, field := range p.state.shape.By {
		by[d] = p.Field(field)
	}
	p.cells = resize(p.cells, len(p.rows))
	combined := p.combine(by)
	for i, w := range p.windows {
		var lately *shortcut
		if combined != nil {
			lately = &p.shortcuts[(combined[i]+uint32(w.number)*31)%uint32(len(p.shortcuts))]
			if lately.window == w && lately.codes == combined[i] {
				p.cells[i] = lately.cell
				continue
			}
		}
		key := binary.LittleEndian.AppendUint64(p.key[:0], uint64(w.number))
		for d := range by {
			if by[d].Codes != nil {
				key = binary.LittleEndian.AppendUint32(key, by[d].Codes[i])
			}
			if by[d].Nums != nil {
				key = binary.LittleEndian.AppendUint64(key, math.Float64bits(by[d].Nums[i]))
			}
		}
		p.key = key
		k := p.keys.Add(key)
		if int(k) == len(p.cellOf) {
			p.cellOf = append(p.cellOf, p.cell(w, by, i))
		}
		if p.cells[i] = p.cellOf[k]; lately != nil {
			*lately = shortcut{w, combined[i], p.cellOf[k]}
		}
	}
}

// cell returns the cell of credit i, marked as changed.
func (p *pass) cell(w *window, by []value.Vector, i int) *cell {
	group := append(p.text[:0], '[')
	for d := range by {
		if d > 0 {
			group = append(group, ',')
		}
		group = by[d].At(i).AppendJSON(group)
	}
	p.text = append(group, ']')
	c := w.cells[string(p.text)]
	if c == nil {
		c = &cell{group: string(p.text), states: p.state.shape.newStates()}
		w.cells[c.group] = c
	}
	if !c.changed {
		c.changed, w.changed = true, append(w.changed, c)
	}
	return c
}
