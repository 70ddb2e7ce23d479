package idset

// filter is a blocked Bloom filter: a key sets one bit in each word of a block.
type filter [][8]uint32

// A filter has 12 to 24 bits for each id, for at most 0.6% false alarms. Past
// its largest size, 32 MiB or 22 million ids a shard, false alarms grow
// instead of memory, and cost only reads.
const (
	minBlocks, maxBlocks = 1 << 14, 1 << 20
	idsPerBlock          = 21
)

func blocksFor(runs []*Run) int {
	ids, blocks := 0, minBlocks
	for _, run := range runs {
		ids += run.count
	}
	// The room for minBlocks more is for the ids that come before the next hand-off.
	for blocks < maxBlocks && (blocks-minBlocks)*idsPerBlock < ids {
		blocks *= 2
	}
	return blocks
}

func buildFilter(runs []*Run) (filter, error) {
	f := make(filter, blocksFor(runs))
	return f, f.addRuns(runs)
}

func (f filter) addRuns(runs []*Run) error {
	for _, run := range runs {
		if err := run.read(func(slots []slot) {
			for _, s := range slots {
				f.add(s.hash())
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// block goes by the top bits, so that adding a sorted run walks the filter once.
func (f filter) block(hash uint64) *[8]uint32 { return &f[(hash>>32)*uint64(len(f))>>32] }

// add sets a hash's bits, and reports whether all were set already.
func (f filter) add(hash uint64) bool {
	block, unset := f.block(hash), uint32(0)
	for i := range block {
		unset |= bit(hash, i) &^ block[i]
		block[i] |= bit(hash, i)
	}
	return unset == 0
}

// has reports whether all of a hash's bits are set.
func (f filter) has(hash uint64) bool {
	for i, word := range f.block(hash) {
		if word&bit(hash, i) == 0 {
			return false
		}
	}
	return true
}

func bit(hash uint64, word int) uint32 { return 1 << (hash >> (1 + 5*word) & 31) }
