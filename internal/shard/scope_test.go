package shard

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/splitfold/splitfold/schemas"
)

// The first user_id and the first anonymous_id share an ordinal, which must not
// make their ids one.
func TestSimilarIDsOfTwoKindsOfUnitAreDistinct(t *testing.T) {
	batch := new(schemas.Batch)
	for _, pattern := range []string{"m1%d", "m27%d-15"} {
		for n := range 10 {
			id, event := fmt.Appendf(nil, pattern, n), []byte("visit")
			batch.Append(schemas.Event, schemas.ByUser, &schemas.Record{ID: id, UserID: []byte("u"), Name: event}, schemas.Position{Offset: int64(batch.Len())})
			batch.Append(schemas.Event, schemas.ByAnonymous, &schemas.Record{ID: id, AnonymousID: []byte("a"), Name: event}, schemas.Position{Offset: int64(batch.Len())})
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 32 {
		seed := random.Uint64()
		store, err := Load(t.Context(), nil, nil, Progress{}, seed)
		if err != nil {
			t.Fatal(err)
		}
		kept, err := store.Apply(0, time.Unix(0, 0), batch)
		if store.Close(); err != nil || len(kept) != batch.Len() {
			t.Fatalf("seed %d: kept %d of %d distinct events: %v", seed, len(kept), batch.Len(), err)
		}
	}
}
