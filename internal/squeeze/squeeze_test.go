package squeeze_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"

	"github.com/splitfold/splitfold/internal/squeeze"
)

func TestBlocksComeBackAndTextShrinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var block []byte
	for _, lines := range []int{0, 1, 500, 20_000} {
		var ids, text []byte
		for range lines {
			ids, text = fmt.Appendf(ids, "%x", random.Uint64()), fmt.Appendf(text, `{"position":%d}`, random.IntN(9))
		}
		for _, src := range [][]byte{ids, text} {
			block = squeeze.Snappy(block, src)
			if got, err := snappy.DecodeStrict(nil, block); err != nil || !bytes.Equal(got, src) {
				t.Errorf("%d bytes did not come back from Snappy: %v", len(src), err)
			}
			block = squeeze.S2(block, src)
			if got, err := s2.Decode(nil, block); err != nil || !bytes.Equal(got, src) {
				t.Errorf("%d bytes did not come back from S2: %v", len(src), err)
			}
		}
		if lines > 1 && len(block) > len(text)/2 {
			t.Errorf("%d bytes of text take %d", len(text), len(block))
		}
	}
}
