package topics

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/pool"
)

// recycler lends a client the memory of the records that it fetches. An input has
// a record for each event, which would otherwise be most of the process's garbage.
type recycler struct {
	bytes   pool.Of[byte]
	records pool.Of[kgo.Record]
}

// usualRatio is how many times smaller JSON is when it is compressed. The client grows a buffer that is too small.
const usualRatio = 3

func (r *recycler) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	return r.bytes.Get(usualRatio * len(compressed))
}

func (r *recycler) PutDecompressBytes(b []byte)     { r.bytes.Put(b) }
func (r *recycler) GetRecords(n int) []kgo.Record   { return r.records.Get(n) }
func (r *recycler) PutRecords(records []kgo.Record) { r.records.Put(records) }

// Release lets later runs have the memory of the records. Calling it is optional.
func (r *Run) Release() {
	for _, record := range r.Records {
		record.Recycle()
	}
	r.Records = nil
}
