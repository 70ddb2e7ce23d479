package datadir

import (
	"os"
	"testing"
)

func TestAFolderThatAnotherUserHasHeldIsRefused(t *testing.T) {
	path, me := t.TempDir(), os.Geteuid()
	if err := checkOwner(path, me+1); err != nil {
		t.Errorf("an empty volume: %v", err)
	}
	d, err := Lock(path)
	if err != nil {
		t.Fatal(err)
	}
	d.Unlock()
	if mine, other := checkOwner(path, me), checkOwner(path, me+1); mine != nil || other == nil {
		t.Errorf("its user gets %v, and another %v", mine, other)
	}
}
