package bucket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// cached is a Bucket on S3, with a local copy of each object that it has written
// or opened. Copies are not synced: their readers check them, and drop bad ones.
type cached struct {
	remote *s3
	copies Folder
}

func (c *cached) Create(ctx context.Context, key string, write func(io.Writer) error) error {
	draft, err := os.CreateTemp(c.remote.drafts, "")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := cmp.Or(write(draft), draft.Close()); err != nil {
		return err
	}
	if _, err := c.remote.Swap(ctx, key, draft.Name(), Absent); errors.Is(err, ErrChanged) {
		return c.remote.failure("creating", key, fs.ErrExist)
	} else if err != nil {
		return err
	}
	c.keep(key, draft.Name())
	return nil
}

// keep makes a draft the copy of an object. If it cannot, Open downloads one.
func (c *cached) keep(key, draft string) {
	to := c.copies.path(key)
	if os.MkdirAll(filepath.Dir(to), 0o700) != nil || os.Rename(draft, to) != nil {
		_ = os.Remove(draft)
	}
}

func (c *cached) Open(ctx context.Context, key string) (*os.File, error) {
	if file, err := c.copies.Open(ctx, key); err == nil {
		return file, nil
	}
	file, _, err := c.remote.download(ctx, key)
	if err == nil {
		c.keep(key, file.Name())
	}
	return file, err
}

// List also drops the copies of objects that another process has deleted.
func (c *cached) List(ctx context.Context, folder string) ([]string, error) {
	held, _ := c.copies.List(ctx, folder) // What it cannot list stays.
	names, err := c.remote.Walk(ctx, folder)
	if err != nil {
		return nil, err
	}
	for _, name := range held {
		if _, exists := slices.BinarySearch(names, name); !exists {
			c.Drop(path.Join(folder, name))
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "/") }), nil
}

func (c *cached) Walk(ctx context.Context, folder string) ([]string, error) {
	return c.remote.Walk(ctx, folder)
}

func (c *cached) Delete(ctx context.Context, key string) error {
	c.Drop(key)
	return c.remote.Delete(ctx, key)
}

func (c *cached) Drop(key string) {
	_ = os.RemoveAll(c.copies.path(key)) // A damaged copy that stays is reported by its reader.
}
