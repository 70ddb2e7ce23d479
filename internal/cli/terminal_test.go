package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/splitfold/splitfold/internal/server"
)

func TestTheLinkIsPrintedAnywhereButInTheJournal(t *testing.T) {
	for inodeOffset, want := range []bool{false, true} {
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		var stat syscall.Stat_t
		if err != nil || syscall.Stat(out.Name(), &stat) != nil {
			t.Fatal("no file:", err)
		}
		t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino+uint64(inodeOffset)))
		announce(out, server.Running{Console: "the-link"}, false)
		text, err := os.ReadFile(out.Name())
		if err != nil || out.Close() != nil || strings.Contains(string(text), "the-link") != want {
			t.Errorf("%q, %v; want the link: %v", text, err, want)
		}
	}
}
