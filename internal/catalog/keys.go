package catalog

import (
	"encoding/json"
	"time"
)

// ListedKey is what may be shown of a key, which is not even its hash.
type ListedKey struct {
	Name      string    `json:"name"`
	Role      string    `json:"role"`
	Rate      int       `json:"rate,omitempty"`
	Created   time.Time `json:"created"`
	CreatedBy string    `json:"created_by"`
	Revoked   time.Time `json:"revoked,omitzero"`
	RevokedBy string    `json:"revoked_by,omitempty"`
}

// Keys lists every key that was ever stored, oldest first.
func (j *Journal) Keys() []ListedKey {
	j.mu.Lock()
	revisions := j.revisions
	j.mu.Unlock()
	listed, latest := []ListedKey{}, map[string]int{}
	for _, r := range revisions {
		for _, change := range r.Changes {
			if change.Kind != Key {
				continue
			}
			if i, ok := latest[change.Name]; ok && change.Action == Deleted {
				listed[i].Revoked, listed[i].RevokedBy = r.Time, r.Actor
				continue
			}
			key := ListedKey{Created: r.Time, CreatedBy: r.Actor}
			_ = json.Unmarshal(change.After, &key) // The journal has decoded it before.
			latest[change.Name], listed = len(listed), append(listed, key)
		}
	}
	return listed
}
