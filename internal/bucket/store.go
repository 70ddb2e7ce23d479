package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/splitfold/splitfold/internal/durable"
)

// Version tells one content of an object from the next.
type Version string

// Absent is the version of an object that does not exist.
const Absent Version = ""

// OwnFolder is where a Store keeps what is not for its readers.
const OwnFolder = ".splitfold"

// ErrChanged reports an object that is not at the version which a writer expected.
var ErrChanged = errors.New("another process has changed it")

// Store holds objects that are replaced whole, by compare-and-swap. Its methods
// are safe for concurrent use, from any number of processes.
type Store interface {
	// Drafts returns the local folder under which files for Swap are written.
	Drafts() string
	// Swap makes a draft the object's content, durably and all at once. It returns
	// ErrChanged unless the object is at the old version. It may move the draft.
	Swap(ctx context.Context, key, draft string, old Version) (Version, error)
	// Get returns a local file with the object's content, or fs.ErrNotExist.
	Get(ctx context.Context, key string) (*os.File, Version, error)
	// Stat returns the object's version, which may be Absent, and its size.
	Stat(ctx context.Context, key string) (Version, int64, error)
	// Walk returns the objects at any depth under a folder, relative to it, in order.
	Walk(ctx context.Context, folder string) ([]string, error)
	// Delete removes an object if it exists.
	Delete(ctx context.Context, key string) error
}

// OpenStore returns the store at a path, a file:// URL or an s3:// URL. One on
// S3 takes over the local folder scratch.
func OpenStore(location, scratch string) (Store, error) {
	if isS3(location) {
		return openS3(location, scratch)
	}
	dir, err := makeFolder(location)
	return folderStore{Folder(dir)}, err
}

// SwapBytes is Swap for content in memory.
func SwapBytes(ctx context.Context, s Store, key string, data []byte, old Version) (Version, error) {
	if err := os.MkdirAll(s.Drafts(), 0o700); err != nil {
		return Absent, err
	}
	draft, err := os.CreateTemp(s.Drafts(), "")
	if err != nil {
		return Absent, err
	}
	defer os.Remove(draft.Name())
	if err := cmp.Or(Bytes(data)(draft), draft.Close()); err != nil {
		return Absent, err
	}
	return s.Swap(ctx, key, draft.Name(), old)
}

// folderStore is a Store in a directory. A version is a file's time and size.
type folderStore struct{ Folder }

func versionOf(info fs.FileInfo, err error) (Version, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return Absent, nil
	} else if err != nil {
		return Absent, err
	}
	return Version(fmt.Sprint(info.ModTime().UnixNano(), info.Size())), nil
}

func (f folderStore) Drafts() string { return f.path(OwnFolder + "/drafts") }

func (f folderStore) Swap(ctx context.Context, key, draft string, old Version) (Version, error) {
	to := f.path(key)
	// The kernel's own stamps are too coarse to tell two quick writes apart.
	if err := cmp.Or(os.Chtimes(draft, time.Time{}, time.Now()), durable.Sync(draft), durable.MkdirAll(filepath.Dir(to))); err != nil {
		return Absent, err
	}
	version, err := versionOf(os.Stat(draft))
	if err == nil {
		err = f.rename(ctx, draft, to, old)
	}
	if err != nil {
		return Absent, fmt.Errorf("writing %s: %w", to, err)
	}
	return version, durable.Sync(filepath.Dir(to))
}

func (f folderStore) rename(ctx context.Context, from, to string, old Version) error {
	lock := flock.New(f.path(OwnFolder + "/lock"))
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if now, err := versionOf(os.Stat(to)); err != nil || now != old {
		return cmp.Or(err, ErrChanged)
	}
	return os.Rename(from, to)
}

func (f folderStore) Get(ctx context.Context, key string) (*os.File, Version, error) {
	file, err := f.Open(ctx, key)
	if err != nil {
		return nil, Absent, err
	}
	version, err := versionOf(file.Stat())
	if err != nil {
		return nil, Absent, errors.Join(err, file.Close())
	}
	return file, version, nil
}

func (f folderStore) Stat(_ context.Context, key string) (Version, int64, error) {
	info, err := os.Stat(f.path(key))
	version, err := versionOf(info, err)
	if version == Absent {
		return Absent, 0, err
	}
	return version, info.Size(), nil
}
