package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/render"
)

// terminal returns the size of the terminal that out is, if it is one.
func terminal(out io.Writer) (width, height int, ok bool) {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, 0, false
	}
	width, height, err := term.GetSize(int(file.Fd()))
	return width, height, err == nil
}

// isJournal reports whether out is systemd's journal, which others read, and which keeps what it
// is given. The variable alone does not tell, since a shell in a service inherits it.
func isJournal(out io.Writer) bool {
	file, ok := out.(*os.File)
	var stat syscall.Stat_t
	return ok && syscall.Fstat(int(file.Fd()), &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// showProgress has an import draw a bar for each stage, on a terminal only.
// finish takes them away.
func showProgress(out io.Writer, o *importer.Options) (finish func()) {
	if _, _, ok := terminal(out); !ok {
		return func() {}
	}
	progress := mpb.New(mpb.WithOutput(out), mpb.WithWidth(40))
	var bar *mpb.Bar
	drop := func() {
		if bar != nil {
			bar.Abort(true)
		}
	}
	o.Watch = func(stage string, size int64) func(int) {
		drop()
		// A bar made without a total stays when it is full, while the import waits for the server.
		bar = progress.AddBar(0, mpb.PrependDecorators(decor.Name(stage, decor.WC{W: 9, C: decor.DindentRight})),
			mpb.AppendDecorators(decor.Percentage(decor.WC{W: 5}), decor.CountersKibiByte("  % .1f of % .1f")))
		bar.SetTotal(size, false)
		return bar.IncrBy
	}
	return func() {
		drop()
		progress.Wait()
	}
}

func printJSON(out io.Writer, v any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func someOf(names []string) string {
	const most = 20
	text := render.Text(strings.Join(names[:min(len(names), most)], ", "))
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}
