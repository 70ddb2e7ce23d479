package segment

import (
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/splitfold/splitfold/internal/wire"
)

// File is a segment that is open for reading, until the last of those who hold
// it releases it. It is safe for concurrent use.
type File struct {
	Name   string
	Blocks []*Block

	mapping wire.Mapping
	holders atomic.Int64
	// gone is called after the last release.
	gone atomic.Pointer[func()]

	// origin is set once the file is fetched on demand, and fetching held while it is.
	origin   atomic.Pointer[Origin]
	fetching sync.Mutex

	mu sync.Mutex
	// file is nil while there is no local copy, which pins keep from happening.
	file     *os.File
	pins     int
	verified fs.FileInfo
}

// openings goes into the IDs of blocks, so that nothing which was read from a
// damaged copy is remembered for the one that replaces it.
var openings atomic.Int64

// Open takes over a segment's file, checks it, and returns it held once.
func Open(name string, file *os.File, units *Units) (_ *File, err error) {
	f := &File{Name: name, file: file}
	f.holders.Store(1)
	if f.verified, err = file.Stat(); err == nil {
		f.mapping, err = wire.Map(file)
	}
	if err == nil {
		f.Blocks, err = Read(f.mapping, units)
	}
	if err != nil {
		f.Release()
		return nil, err
	}
	opening := openings.Add(1)
	for i, b := range f.Blocks {
		if b.file, b.ID = f, fmt.Sprintf("%d#%d", opening, i); b.Len() >= keptFromRows {
			b.byUnit = sync.OnceValue(b.orderByUnit)
		}
	}
	f.Shed()
	return f, nil
}

// Size returns the file's length in bytes.
func (f *File) Size() int { return len(f.mapping) }

// Hold keeps the file open until one more Release. The caller must hold it already.
func (f *File) Hold() { f.holders.Add(1) }

// Release gives up one hold.
func (f *File) Release() {
	if f.holders.Add(-1) > 0 {
		return
	}
	if o := f.origin.Load(); o != nil {
		o.Cache.remove(f)
	}
	if f.mapping != nil {
		f.mapping.Close()
	}
	if _ = f.file.Close(); f.gone.Load() != nil {
		(*f.gone.Load())()
	}
}

// Retire is Release for a segment that has been replaced. It calls remove once
// nothing can read the file.
func (f *File) Retire(remove func()) {
	f.gone.Store(&remove)
	f.Release()
}

// Shed takes the file's pages out of the process's resident memory.
func (f *File) Shed() { f.mapping.Shed() }

// Check fails if the file has been damaged. It reads the file again only if
// that has been written to since it was last verified.
func (f *File) Check() error { return f.check(false) }

// Verify is Check for damage that the file system has not seen happen.
func (f *File) Verify() error { return f.check(true) }

func (f *File) check(always bool) (err error) {
	file := f.pinIfPresent()
	if file == nil {
		return nil // It is verified when it is fetched.
	}
	defer f.unpin(false)
	now, err := file.Stat()
	if err != nil {
		return err
	}
	f.mu.Lock()
	sound := f.verified != nil && now.ModTime().Equal(f.verified.ModTime()) && now.Size() == f.verified.Size()
	f.mu.Unlock()
	if sound && !always {
		return nil
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("%w: it cannot be read whole", wire.ErrCorrupt)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.verified = now; err != nil {
			f.verified, err = nil, fmt.Errorf("segment %s is damaged: %w", f.Name, err)
		}
	}()
	_, err = format.Body(f.mapping)
	return err
}
