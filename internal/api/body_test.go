package api

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/keys"
)

const testLimit = 256 << 10

func TestABodyOfAnySizeArrivesWholeAndIsChargedItsRoom(t *testing.T) {
	noise := make([]byte, testLimit+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	for edge := int64(firstRoom); edge <= testLimit; edge *= 2 {
		for size := edge - 1; size <= edge+1; size++ {
			for _, stated := range []int64{-1, size} {
				if stated > testLimit {
					continue // That is refused unread.
				}
				for _, role := range []string{keys.Client, keys.Server} {
					gatherOne(t, noise[:size], stated, role)
				}
			}
		}
	}
}

func gatherOne(t *testing.T, sent []byte, stated int64, role string) {
	r := request{httptest.NewRequest(http.MethodPost, "/", nil), &exchange{claim: budget.Claim{Budget: &budget.Budget{Limit: 4 * testLimit}}}, keys.Caller{Role: role}}
	var source io.Reader = bytes.NewReader(sent)
	if role == keys.Client {
		source = iotest.DataErrReader(source)
	}
	body, err := r.gather(source, stated, testLimit)
	if len(sent) > testLimit {
		if err == nil || classify(err).Status != http.StatusRequestEntityTooLarge {
			t.Errorf("%d bytes: got %v", len(sent), err)
		}
	} else if used := r.claim.Budget.Used(); err != nil || !bytes.Equal(body, sent) || used != int64(cap(body)) {
		t.Errorf("%d bytes, stated as %d by a %s: got %d in %d, charged as %d: %v", len(sent), stated, role, len(body), cap(body), used, err)
	}
	recycle(body)
}
