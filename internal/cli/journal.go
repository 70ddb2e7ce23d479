package cli

import (
	"fmt"
	"io"
	"os"
	"syscall"
)

// isJournal reports whether out is systemd's journal, which others read, and which keeps what it
// is given. The variable alone does not tell, since a shell in a service inherits it.
func isJournal(out io.Writer) bool {
	file, ok := out.(*os.File)
	var stat syscall.Stat_t
	return ok && syscall.Fstat(int(file.Fd()), &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
