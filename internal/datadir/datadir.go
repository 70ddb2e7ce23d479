// Package datadir knows the data folder: where it is by default, who holds it,
// and how a command on the same machine finds the server's key in it.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/splitfold/splitfold/internal/durable"
	"github.com/splitfold/splitfold/internal/keys"
)

// Files in a data folder.
const (
	AdminKeyFile = "admin.key"
	// URLFile holds the address of the server while it runs.
	URLFile  = "url"
	lockFile = "lock"
)

// Home returns the folder that holds the default data folder, and the notes
// of which local server uses which folder.
func Home() string {
	if base := os.Getenv("XDG_DATA_HOME"); base != "" {
		return filepath.Join(base, "splitfold")
	}
	home, _ := os.UserHomeDir() // Without one, the working folder serves.
	return filepath.Join(home, ".local", "share", "splitfold")
}

// Default returns the data folder of a server that is given none.
func Default() string { return filepath.Join(Home(), "data") }

// Dir is a data folder that this process holds.
type Dir struct {
	Path string
	lock *flock.Flock
	note string
}

// Lock creates a data folder if need be, and refuses one that is in use, or another user's.
func Lock(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = durable.MkdirAll(path)
	}
	if err != nil {
		return nil, fmt.Errorf("creating the data folder: %w", err)
	}
	if err := checkOwner(path, os.Geteuid()); err != nil {
		return nil, err
	}
	d := &Dir{Path: path, lock: flock.New(filepath.Join(path, lockFile))}
	// A command that looks for the server holds the lock for an instant.
	for range 5 {
		if locked, err := d.lock.TryLock(); err != nil {
			return nil, fmt.Errorf("locking the data folder: %w", err)
		} else if locked {
			_ = os.Remove(d.Join(URLFile)) // A killed server leaves it behind.
			return d, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("the data folder %s is in use by another splitfold process", path)
}

// checkOwner keeps a user from leaving files in another's folder, which its server could not read.
// The lock tells whose it is, since a container is often given an empty volume of root's.
func checkOwner(path string, user int) error {
	var stat syscall.Stat_t
	if syscall.Stat(filepath.Join(path, lockFile), &stat) != nil && (user != 0 || syscall.Stat(path, &stat) != nil) {
		return nil //nolint:nilerr // Nobody has held it, or taking the lock will say what is wrong.
	} else if int(stat.Uid) != user {
		return fmt.Errorf("the data folder %s belongs to the user %d, and this is %d; run this as that user, "+
			"as splitfold-offline@.service does, or chown the folder and all in it", path, stat.Uid, user)
	}
	return nil
}

// Join returns the path of something in the folder.
func (d *Dir) Join(names ...string) string {
	return filepath.Join(append([]string{d.Path}, names...)...)
}

// Unlock gives the folder up.
func (d *Dir) Unlock() {
	_ = os.Remove(d.Join(URLFile)) // Both are harmless if they stay.
	_ = os.Remove(d.note)
	_ = d.lock.Close()
}

// AdminKey returns the folder's admin key, which the first call creates.
func (d *Dir) AdminKey() (string, error) {
	key, err := readLine(d.Join(AdminKeyFile))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && key == "") {
		key = keys.Generate(keys.Admin)
		err = durable.Replace(d.Join(AdminKeyFile), []byte(key+"\n"))
	}
	return key, err
}

func readLine(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSpace(string(data)), err
}

// Advertise notes that the folder's server listens on an address, and returns
// the URL by which this machine reaches it.
func (d *Dir) Advertise(scheme string, address *net.TCPAddr) (string, error) {
	local := *address
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	// The note is a convenience, and a service account may have no home.
	if d.note = notePath(local.String()); durable.Replace(d.note, []byte(d.Path+"\n")) != nil {
		d.note = ""
	}
	location := scheme + "://" + local.String()
	return location, durable.Replace(d.Join(URLFile), []byte(location+"\n"))
}

func notePath(hostPort string) string {
	return filepath.Join(Home(), "servers", url.QueryEscape(hostPort))
}

// RunningURL returns the URL of the server that holds a data folder now.
func RunningURL(path string) (string, bool) {
	location, err := readLine(filepath.Join(path, URLFile))
	if err != nil {
		return "", false
	}
	lock := flock.New(filepath.Join(path, lockFile))
	defer lock.Close()
	free, err := lock.TryRLock()
	return location, err == nil && !free
}

// LocalKey returns the admin key of the server of this user's that listens at a
// URL now. It looks in the given folders, and in the one that the server noted.
// A key is thus never sent to any server but its own.
func LocalKey(location string, folders ...string) (string, bool) {
	u, err := url.Parse(strings.Replace(location, "//localhost:", "//127.0.0.1:", 1))
	if err != nil {
		return "", false
	}
	noted, _ := readLine(notePath(u.Host)) // Without a note, the other folders remain.
	for _, path := range append(folders, noted) {
		if running, ok := RunningURL(path); ok && path != "" && running == u.Scheme+"://"+u.Host {
			key, err := readLine(filepath.Join(path, AdminKeyFile))
			return key, err == nil
		}
	}
	return "", false
}
