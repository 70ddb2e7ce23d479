package profile

import (
	"encoding/binary"
	"io"
	"maps"
	"slices"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/wire"
)

// A file is sections, each a page's number, a type and a body. docs/formats.md has the rest.
var format = wire.Format{Magic: "SFPR", Version: 1}

// The types of section, and of entry in a log.
const (
	imageSection, logSection                     = 0, 1
	changeEntry, stageEntry, putEntry, dropEntry = 0, 1, 2, 3
)

// journal is what the writer knows of a page's stored form: an image, and logs of
// what changed since. Logs stop when they would outgrow the image, and a new image
// takes their place. So a checkpoint costs at most about twice what changed.
type journal struct {
	log               []byte
	imageSize, logged int
	// stale says that only an image can store the page.
	stale bool
}

func (j *journal) note(appendEntry func([]byte) []byte) {
	if j.stale {
		return
	}
	if j.log = appendEntry(j.log); j.logged+len(j.log) > j.imageSize {
		j.log, j.stale = nil, true
	}
}

func (j *journal) noteChange(row uint16, seconds uint32, change []byte, staged bool) {
	entry := byte(changeEntry)
	if staged {
		entry = stageEntry
	}
	j.note(func(log []byte) []byte {
		return wire.AppendBytes(binary.AppendUvarint(binary.AppendUvarint(append(log, entry), uint64(row)), uint64(seconds)), change)
	})
}

func (j *journal) notePut(name string, list *bitset.Set) {
	j.note(func(log []byte) []byte {
		if list == nil {
			return wire.AppendBytes(append(log, dropEntry), name)
		}
		return list.Append(wire.AppendBytes(append(log, putEntry), name))
	})
}

func (p *Page) replay(r *wire.Reader) {
	for r.More() {
		switch entry := r.Uint(); entry {
		case changeEntry, stageEntry:
			if p.change(uint16(r.Uint()), uint32(r.Uint()), r.Bytes(), entry == stageEntry) != nil {
				r.Fail()
			}
		case putEntry:
			p.put(readName(r), bitset.ReadSet(r))
		case dropEntry:
			p.put(readName(r), nil)
		default:
			r.Fail()
		}
	}
}

func readName(r *wire.Reader) string {
	name := r.Bytes()
	if len(name) == 0 {
		r.Fail()
	}
	return string(name)
}

func (p *Page) appendImage(dst []byte) []byte {
	dst = binary.AppendUvarint(p.touched.append(p.profiled.Append(dst)), uint64(len(p.lists)))
	for _, name := range slices.Sorted(maps.Keys(p.lists)) {
		dst = p.lists[name].Append(wire.AppendBytes(dst, name))
	}
	dst = binary.AppendUvarint(dst, uint64(len(p.columns)))
	for _, name := range slices.Sorted(maps.Keys(p.columns)) {
		dst = p.columns[name].append(wire.AppendBytes(dst, name))
	}
	return dst
}

func (p *Page) readImage(r *wire.Reader) {
	p.profiled = *bitset.ReadSet(r)
	p.touched.read(r)
	for range r.Count(2) {
		name := readName(r)
		p.lists[name] = bitset.ReadSet(r)
	}
	for range r.Count(2) {
		name := readName(r)
		p.columns[name] = readColumn(r)
	}
	p.findKnown()
}

// files is what the writer knows of the store's files.
type files struct {
	count, bytes int
	// scrub says that they hold something that must be forgotten.
	scrub bool
}

// Checkpoint is one file: what has changed since the one before, or everything.
type Checkpoint struct {
	// Whole says that the file takes the place of all earlier ones.
	Whole    bool
	sections [][]byte
}

// Checkpoint returns the next file, or nil if nothing has changed. The writer calls
// it, and must store the file or give the store up.
func (s *Store) Checkpoint() *Checkpoint {
	const maxFiles, maxGrowth, slack = 512, 3, 1 << 20
	images := 0
	for _, p := range s.Pages() {
		images += p.imageSize
	}
	c := &Checkpoint{Whole: s.files.scrub || s.files.count >= maxFiles || s.files.bytes > maxGrowth*images+slack}
	if c.Whole {
		s.files = files{}
	}
	for number, p := range s.Pages() {
		p.tidy()
		section, body := byte(logSection), p.log
		if p.logged += len(body); c.Whole || p.stale {
			section, body = imageSection, p.appendImage(make([]byte, 0, p.imageSize+p.imageSize/8))
			p.journal = journal{imageSize: len(body)}
		}
		if p.log = nil; len(body) > 0 {
			c.add(number, section, body)
			s.files.bytes += len(body)
		}
	}
	if len(c.sections) == 0 {
		return nil
	}
	s.files.count++
	return c
}

func (c *Checkpoint) add(page int, section byte, body []byte) {
	head := binary.AppendUvarint(append(binary.AppendUvarint(nil, uint64(page)), section), uint64(len(body)))
	c.sections = append(c.sections, head, body)
}

// Write writes the file. It may run beside anything.
func (c *Checkpoint) Write(out io.Writer) error {
	w := format.NewWriter(out)
	for _, section := range c.sections {
		w.Put(section)
	}
	return w.Close()
}

// Load fills a store of that many units from its files, oldest first, and keeps none of their
// memory. The store must have no readers, and no changes but those of earlier calls. With
// further, the files follow those of the last call; without, they replace them.
func (s *Store) Load(contents [][]byte, units int, further bool) error {
	if !further {
		s.files = files{}
	}
	// Of each page, only the last image and the logs after it are read.
	type stored struct {
		image []byte
		logs  [][]byte
	}
	pages := make([]stored, (units+bitset.Rows-1)/bitset.Rows)
	for _, content := range contents {
		body, err := format.Body(content)
		if err != nil {
			return err
		}
		s.files.count, s.files.bytes = s.files.count+1, s.files.bytes+len(body)
		r := wire.NewReader(body)
		for r.More() {
			switch number, section, body := r.Uint(), r.Uint(), r.Bytes(); {
			case number >= uint64(len(pages)) || section > logSection:
				r.Fail()
			case section == imageSection:
				pages[number] = stored{image: body}
			default:
				pages[number].logs = append(pages[number].logs, body)
			}
		}
		if err := r.Close(); err != nil {
			return err
		}
	}
	for number, page := range pages {
		if page.image == nil && page.logs == nil {
			continue
		}
		p, r := s.page(number), wire.NewReader(page.image)
		if page.image != nil || p.imageSize == 0 {
			active := p.active
			p = newPage()
			p.active, p.imageSize, s.Pages()[number] = active, len(page.image), p
			p.readImage(r)
		}
		for i := 0; r.Close() == nil && i < len(page.logs); i++ {
			r, p.logged = wire.NewReader(page.logs[i]), p.logged+len(page.logs[i])
			p.replay(r)
		}
		if err := r.Close(); err != nil {
			return err
		}
	}
	return nil
}
