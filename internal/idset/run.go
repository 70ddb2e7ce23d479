package idset

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"unsafe"

	"github.com/splitfold/splitfold/internal/wire"
)

// format's body is slots in order of hash.
var format = wire.Format{Magic: "SFID", Version: 1}

// pageSlots is how many slots one look-up reads.
const pageSlots = 128

// Run is a file of ids of one generation.
type Run struct {
	Name       string
	Generation int64

	file  *os.File
	count int
	// fences holds the first hash of each page.
	fences []uint64
	page   [pageSlots]slot
}

func slotBytes(slots []slot) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slots))), len(slots)*slotSize)
}

// OpenRun checks a run's file and takes it over, even if it fails.
func OpenRun(name string, generation int64, file *os.File) (*Run, error) {
	run := &Run{Name: name, Generation: generation, file: file}
	if err := run.read(func(slots []slot) {
		run.count = len(slots)
		for i := 0; i < len(slots); i += pageSlots {
			run.fences = append(run.fences, slots[i].hash())
		}
	}); err != nil {
		run.Close()
		return nil, err
	}
	return run, nil
}

// Close releases the file.
func (r *Run) Close() { _ = r.file.Close() }

// read lends the whole run, checked, to use.
func (r *Run) read(use func([]slot)) error {
	mapping, err := wire.Map(r.file)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Name, err)
	}
	defer mapping.Close()
	body, err := format.Body(mapping)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Name, err)
	}
	use(unsafe.Slice((*slot)(unsafe.Pointer(unsafe.SliceData(body))), len(body)/slotSize))
	return nil
}

// readAt fills buffer with slots from the first'th on, as far as there are any.
func (r *Run) readAt(buffer []slot, first int) ([]slot, error) {
	buffer = buffer[:min(len(buffer), r.count-first)]
	if _, err := r.file.ReadAt(slotBytes(buffer), int64(wire.HeaderSize+first*slotSize)); err != nil {
		return nil, fmt.Errorf("%s: %w", r.Name, err)
	}
	return buffer, nil
}

// has reads with pread and not through a mapping, which would draw every run
// into the process's resident memory.
func (r *Run) has(k Key) (bool, error) {
	page := max(0, sort.Search(len(r.fences), func(i int) bool { return r.fences[i] >= k.Hash })-1)
	for ; page < len(r.fences) && r.fences[page] <= k.Hash; page++ {
		slots, err := r.readAt(r.page[:], page*pageSlots)
		if err != nil || slices.Contains(slots, slotOf(k)) {
			return err == nil, err
		}
	}
	return false, nil
}

// cursor walks sorted slots: a table's, or a run's a buffer at a time.
type cursor struct {
	slots  []slot
	run    *Run
	buffer []slot
	next   int
}

func (c *cursor) refill() (err error) {
	if len(c.slots) == 0 && c.run != nil && c.next < c.run.count {
		c.slots, err = c.run.readAt(c.buffer, c.next)
		c.next += len(c.slots)
	}
	return err
}

// writeMerged writes a table and some runs as one run.
func writeMerged(out io.Writer, t *table, runs []*Run) error {
	slots := make([]slot, 0, t.count)
	for k := range t.all {
		slots = append(slots, slotOf(k))
	}
	return merge(out, slots, runs, nil)
}

// Renumber writes some runs as one, without repeats. move gives each unit its new
// number, or leaves its ids out. If it is nil, all stay as they are.
func Renumber(out io.Writer, runs []*Run, move func(unit uint32) (uint32, bool)) error {
	return merge(out, nil, runs, move)
}

func merge(out io.Writer, slots []slot, runs []*Run, move func(uint32) (uint32, bool)) error {
	const bufferSlots = 8192
	cursors, last := []*cursor{{slots: slots}}, slot{}
	for _, run := range runs {
		c := &cursor{run: run, buffer: make([]slot, bufferSlots)}
		if err := c.refill(); err != nil {
			return err
		}
		cursors = append(cursors, c)
	}
	w, merged := format.NewWriter(out), make([]slot, 0, bufferSlots)
	for {
		var least *cursor
		for _, c := range cursors {
			if len(c.slots) > 0 && (least == nil || c.slots[0].hash() < least.slots[0].hash()) {
				least = c
			}
		}
		if least == nil || len(merged) == bufferSlots {
			w.Put(slotBytes(merged))
			merged = merged[:0]
		}
		if least == nil {
			return w.Close()
		}
		next, stays := least.slots[0], true
		if least.slots = least.slots[1:]; move != nil {
			next.unit, stays = move(next.unit)
		}
		if stays && next != last {
			merged, last = append(merged, next), next
		}
		if err := least.refill(); err != nil {
			return err
		}
	}
}
