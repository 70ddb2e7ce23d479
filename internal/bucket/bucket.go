// Package bucket keeps objects under slash-separated keys, in a folder or on S3.
// A Bucket is deep storage: its objects never change, and create-if-absent is
// atomic. A Store is for the warehouse, whose objects are replaced whole.
package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/durable"
)

// Bucket stores objects. Its methods are safe for concurrent use, from any
// number of processes.
type Bucket interface {
	// Create stores what write produces, durably and all at once. It returns
	// fs.ErrExist, and changes nothing, if the key is taken.
	Create(ctx context.Context, key string, write func(io.Writer) error) error
	// Open returns a local file with the object's content, or fs.ErrNotExist.
	Open(ctx context.Context, key string) (*os.File, error)
	// List returns the names of the objects directly in a folder, in order.
	List(ctx context.Context, folder string) ([]string, error)
	// Walk returns the objects at any depth under a folder, relative to it, in order.
	Walk(ctx context.Context, folder string) ([]string, error)
	// Delete removes an object if it exists.
	Delete(ctx context.Context, key string) error
	// Drop forgets the local copy of an object, or of all in a folder, so that
	// Open fetches it again. Files that are open stay readable.
	Drop(key string)
}

// Open returns the bucket at a path, a file:// URL or an s3:// URL. One on S3
// keeps its local copies in the folder cache.
func Open(location, cache string) (Bucket, error) {
	if isS3(location) {
		remote, err := openS3(location, filepath.Join(cache, "drafts"))
		if err != nil {
			return nil, err
		}
		return &cached{remote: remote, copies: Folder(filepath.Join(cache, "objects"))}, nil
	}
	dir, err := makeFolder(location)
	return Folder(dir), err
}

// Path returns the folder that a path or a file:// URL names.
func Path(location string) (string, error) {
	if !strings.Contains(location, "://") {
		return location, nil
	}
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "file" || (u.Host != "" && u.Host != "localhost") {
		return "", errors.New("it must be a path, or a URL such as file:///srv/splitfold or s3://bucket/prefix")
	}
	return u.Path, nil
}

func makeFolder(location string) (string, error) {
	dir, err := Path(location)
	if err != nil {
		return "", err
	}
	return dir, durable.MkdirAll(dir)
}

// ReadAll returns the content of an object, and neither trusts nor leaves a
// local copy.
func ReadAll(ctx context.Context, b Bucket, key string) ([]byte, error) {
	b.Drop(key)
	defer b.Drop(key)
	file, err := b.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Bytes returns a write function for Create that writes data.
func Bytes(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// Folder is a Bucket in a directory. Objects are read in place, so it needs
// no local cache.
type Folder string

func (f Folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

// Create implements Bucket.
func (f Folder) Create(_ context.Context, key string, write func(io.Writer) error) error {
	return durable.Create(f.path(key), write)
}

// Open implements Bucket.
func (f Folder) Open(_ context.Context, key string) (*os.File, error) { return os.Open(f.path(key)) }

// List implements Bucket. It also clears away what crashed writers left.
func (f Folder) List(_ context.Context, folder string) ([]string, error) {
	entries, err := os.ReadDir(f.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if !durable.Sweep(f.path(folder), entry) && !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Walk implements Bucket and Store. It leaves out unfinished files.
func (f Folder) Walk(_ context.Context, folder string) ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(f.path(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil && !entry.IsDir() && !durable.Sweep(filepath.Dir(f.path(folder+"/"+name)), entry) {
			names = append(names, name)
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

// Delete implements Bucket.
func (f Folder) Delete(_ context.Context, key string) error {
	if err := os.Remove(f.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Drop implements Bucket. A folder has no copies.
func (Folder) Drop(string) {}
