package rollup

import (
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

// Merged returns a group's aggregates over all shards, and its version: the sum
// of what is known of each shard, which grows whenever the group changes. Unless
// sketches is set, those are left empty.
func (p *Partial) Merged(group string, sketches bool) (states []monoid.State, version int64, err error) {
	for _, reset := range p.Resets {
		version += reset
	}
	states = p.newStates()
	for _, cell := range p.Cells[group] {
		version += cell.Version - p.Resets[cell.Shard]
		r := wire.NewReader(cell.States)
		for i, state := range p.newStates() {
			if _, isSketch := state.(monoid.Sketch); isSketch && !sketches {
				monoid.Skip(p.Kinds[i], r)
				continue
			}
			state.Decode(r)
			states[i].Merge(state)
		}
		if err := r.Close(); err != nil {
			return nil, 0, fmt.Errorf("reading a cell of %s: %w", p.Key(p.Start), err)
		}
	}
	return states, version, nil
}

// Record returns a group's key, and its Record as JSON. Versions count from origin.
func (p *Partial) Record(group string, origin int64) (key string, record []byte, err error) {
	states, version, err := p.Merged(group, true)
	if err != nil {
		return "", nil, err
	}
	if key = p.Key(p.Start) + "/" + group; len(group) > maxGroupInKey {
		key = fmt.Sprintf("%s/%x", p.Key(p.Start), sha256.Sum256([]byte(group)))
	}
	b := jsonscan.AppendQuote(append(make([]byte, 0, 512), `{"format":1,"key":`...), key)
	b = strconv.AppendInt(append(b, `,"version":`...), origin+version, 10)
	b = jsonscan.AppendQuote(append(b, `,"rollup":`...), p.Name)
	b = fmt.Appendf(b, `,"generation":%d,"start":"%s","end":"%s"`, p.Generation, formatTime(p.Start), formatTime(p.Start+p.Length))
	if len(p.Cells[group]) == 0 {
		b = append(b, `,"empty":true`...)
	}
	if b, err = p.appendGroup(append(b, `,"group":{`...), group); err != nil {
		return "", nil, err
	}
	b = append(b, `},"values":{`...)
	for i, state := range states {
		result, err := json.Marshal(state.Result())
		if err != nil {
			return "", nil, err
		}
		b = append(jsonscan.AppendName(b, p.Aggregates[i]), result...)
	}
	b = append(b, `},"sketches":{`...)
	for i, state := range states {
		if sketch, ok := state.(monoid.Sketch); ok {
			b = append(jsonscan.AppendName(b, p.Aggregates[i]), '"')
			b = append(base64.StdEncoding.AppendEncode(b, sketch.Export()), '"')
		}
	}
	return key, append(b, "}}"...), nil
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
