package rollup

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/wire"
)

// maxGroupInKey is the longest group that a key spells out. A longer one
// stands as its SHA-256.
const maxGroupInKey = 512

// Record is one value of the rollups topic, as a reader decodes it.
type Record struct {
	Format int `json:"format"`
	// Key is also the Kafka key. Of its records, the highest Version is right.
	Key        string `json:"key"`
	Version    int64  `json:"version"`
	Rollup     string `json:"rollup"`
	Generation int64  `json:"generation"`
	Start      string `json:"start"`
	End        string `json:"end"`
	// Empty marks a group that has lost all its events.
	Empty    bool              `json:"empty,omitempty"`
	Group    map[string]any    `json:"group"`
	Values   map[string]any    `json:"values"`
	Sketches map[string][]byte `json:"sketches"`
}

// Merger merges the cells of groups, and reuses its memory for each. The zero value is
// ready, and serves one goroutine.
type Merger struct {
	shape *Shape
	// all has the aggregates of a group, and one those of a cell.
	all, one []monoid.State
	cell     wire.Reader
	text     []byte
}

// Merged returns a group's aggregates over all shards, which are valid until the next call, and its version:
// the sum of what is known of each shard, which grows whenever the group changes. Unless
// sketches is set, those are left empty.
func (m *Merger) Merged(p *Partial, group string, sketches bool) (states []monoid.State, version int64, err error) {
	if m.shape != p.Shape {
		m.shape, m.all, m.one = p.Shape, p.newStates(), p.newStates()
	}
	for _, reset := range p.Resets {
		version += reset
	}
	for i, kind := range p.Kinds {
		m.all[i] = monoid.Renew(kind, m.all[i])
	}
	for n, cell := range p.Cells[group] {
		version, m.cell = version+cell.Version-p.Resets[cell.Shard], *wire.NewReader(cell.States)
		for i, kind := range p.Kinds {
			if _, isSketch := m.all[i].(monoid.Sketch); isSketch && !sketches {
				monoid.Skip(kind, &m.cell)
			} else if n == 0 {
				m.all[i].Decode(&m.cell)
			} else {
				m.one[i] = monoid.Renew(kind, m.one[i])
				m.one[i].Decode(&m.cell)
				m.all[i].Merge(m.one[i])
			}
		}
		if err := m.cell.Close(); err != nil {
			return nil, 0, fmt.Errorf("reading a cell of %s: %w", p.Key(p.Start), err)
		}
	}
	return m.all, version, nil
}

// Record returns a group's key, and its Record as JSON. The caller owns both. Versions count from origin.
func (m *Merger) Record(p *Partial, group string, origin int64) (key, record []byte, err error) {
	states, version, err := m.Merged(p, group, true)
	if err != nil {
		return nil, nil, err
	}
	b := append(appendTime(p.appendKeyPrefix(m.text[:0]), p.Start), '/')
	if len(group) > maxGroupInKey {
		b = fmt.Appendf(b, "%x", sha256.Sum256([]byte(group)))
	} else {
		b = append(b, group...)
	}
	keySize := len(b)
	b = jsonscan.AppendQuote(append(b, `{"format":1,"key":`...), string(b))
	b = strconv.AppendInt(append(b, `,"version":`...), origin+version, 10)
	b = jsonscan.AppendQuote(append(b, `,"rollup":`...), p.Name)
	b = strconv.AppendInt(append(b, `,"generation":`...), p.Generation, 10)
	b = appendTime(append(b, `,"start":"`...), p.Start)
	if b = append(appendTime(append(b, `","end":"`...), p.Start+p.Length), '"'); len(p.Cells[group]) == 0 {
		b = append(b, `,"empty":true`...)
	}
	if b, err = p.appendGroup(append(b, `,"group":{`...), group); err == nil {
		b, err = p.appendStates(append(b, `},"values":{`...), states)
	}
	if err != nil {
		return nil, nil, err
	}
	m.text, b = b, bytes.Clone(b)
	return b[:keySize:keySize], b[keySize:], nil
}

// appendStates ends a record, with its values and then its sketches.
func (p *Partial) appendStates(b []byte, states []monoid.State) ([]byte, error) {
	for i, state := range states {
		b = jsonscan.AppendName(b, p.Aggregates[i])
		result := state.Result()
		if count, ok := result.(int64); ok {
			b = strconv.AppendInt(b, count, 10)
			continue
		}
		text, err := json.Marshal(result)
		if b = append(b, text...); err != nil {
			return nil, err
		}
	}
	b = append(b, `},"sketches":{`...)
	for i, state := range states {
		if sketch, ok := state.(monoid.Sketch); ok {
			b = append(jsonscan.AppendName(b, p.Aggregates[i]), '"')
			b = append(base64.StdEncoding.AppendEncode(b, sketch.Export()), '"')
		}
	}
	return append(b, "}}"...), nil
}

func (p *Partial) appendGroup(b []byte, group string) ([]byte, error) {
	if group == "" {
		return nil, wire.ErrCorrupt
	}
	values := jsonscan.Open([]byte(group), 0)
	for _, field := range p.By {
		if !values.Next() {
			return nil, wire.ErrCorrupt
		}
		b = append(jsonscan.AppendName(b, field), values.Value...)
	}
	return b, nil
}
