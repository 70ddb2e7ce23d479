// The token uses this package, and must build wherever the SDK does.

//go:build unix

package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"unsafe"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

// Format is a kind of file. Such a file is four magic bytes, a 32-bit version,
// a body, and the XXH3 of all that.
type Format struct {
	Magic   string
	Version uint32
}

// HeaderSize is where a file's body starts.
const HeaderSize = 8

const checksumSize = 8

// FileWriter writes a file's body. Close reports any write that failed.
type FileWriter struct {
	out     io.Writer
	buffer  *bufio.Writer
	hash    *xxh3.Hasher
	written int
}

// NewWriter starts a file of this format.
func (f Format) NewWriter(out io.Writer) *FileWriter {
	w := &FileWriter{out: out, hash: xxh3.New()}
	w.buffer = bufio.NewWriterSize(io.MultiWriter(out, w.hash), 128<<10)
	_, _ = w.buffer.Write(binary.LittleEndian.AppendUint32([]byte(f.Magic), f.Version))
	return w
}

// Put appends to the body.
func (w *FileWriter) Put(b []byte) {
	_, _ = w.buffer.Write(b) // The buffer keeps its first error for Close.
	w.written += len(b)
}

// Len returns the size of the body so far.
func (w *FileWriter) Len() int { return w.written }

// Close ends the file. It does not close the underlying writer.
func (w *FileWriter) Close() error {
	if err := w.buffer.Flush(); err != nil {
		return err
	}
	_, err := w.out.Write(binary.LittleEndian.AppendUint64(nil, w.hash.Sum64()))
	return err
}

// Intact reports whether a whole file, of any format, matches its checksum.
func Intact(file []byte) bool {
	end := len(file) - checksumSize
	return end >= HeaderSize && xxh3.Hash(file[:end]) == binary.LittleEndian.Uint64(file[end:])
}

// Body checks a whole file and returns its body.
func (f Format) Body(file []byte) ([]byte, error) {
	end := len(file) - checksumSize
	if end < HeaderSize || string(file[:4]) != f.Magic {
		return nil, fmt.Errorf("%w: not an %s file", ErrCorrupt, f.Magic)
	}
	if !Intact(file) {
		return nil, fmt.Errorf("%w: the checksum does not match", ErrCorrupt)
	}
	if version := binary.LittleEndian.Uint32(file[4:]); version != f.Version {
		return nil, fmt.Errorf("%s format %d is unknown to this release, which reads format %d", f.Magic, version, f.Version)
	}
	return file[HeaderSize:end], nil
}

// Mapping is a file mapped into memory, read-only.
type Mapping []byte

// Map maps the whole of a file, which may be closed afterwards.
func Map(file *os.File) (Mapping, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, fmt.Errorf("%w: the file is empty", ErrCorrupt)
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
}

// Shed takes the pages read so far out of the process. They come back from
// the page cache when they are next read.
func (m Mapping) Shed() { _ = unix.Madvise(m, unix.MADV_DONTNEED) }

// Vacate keeps a mapping's addresses, with no file behind them. Nothing may read them until Refill.
func (m Mapping) Vacate() error { return m.replace(-1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON) }

// Refill maps a file of the same size at the same addresses.
func (m Mapping) Refill(file *os.File) error {
	return m.replace(int(file.Fd()), unix.PROT_READ, unix.MAP_SHARED)
}

func (m Mapping) replace(fd, protection, flags int) error {
	_, err := unix.MmapPtr(fd, 0, unsafe.Pointer(unsafe.SliceData(m)), uintptr(len(m)), protection, flags|unix.MAP_FIXED)
	return err
}

// Close unmaps the file. Nothing may read its memory afterwards.
func (m Mapping) Close() { _ = unix.Munmap(m) }
