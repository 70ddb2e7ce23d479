// Package browser drives headless Chromium as a person would: it finds things by the words
// on them, and clicks and types with real input events.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/splitfold/splitfold/systemtest/harness"
)

// patience bounds the wait for anything on a page.
const patience = 45 * time.Second

// Tab is one tab. Its methods fail the test on an error.
type Tab struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // chromedp knows a tab by it.
}

// Start runs a browser until the test ends. It can reach only loopback. The test
// fails if a page throws, breaks its content security policy, or asks before it is left.
func Start(ctx context.Context, t *testing.T) *Tab {
	ctx, stop := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	t.Cleanup(stop)
	return open(ctx, t)
}

// Another opens a tab with the same cookies.
func (b *Tab) Another() *Tab { return open(b.ctx, b.t) }

func open(ctx context.Context, t *testing.T) *Tab {
	ctx, stop := chromedp.NewContext(ctx)
	b := &Tab{t, ctx}
	b.do(chromedp.EmulateViewport(1360, 900))
	var listeners sync.WaitGroup
	messages, dialogs := chromedp.Console(ctx), chromedp.Events(ctx, page.JavascriptDialogOpening)
	listeners.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("the browser's console says: %s", message.Text)
			}
		}
	})
	listeners.Go(func() {
		for dialog, err := range dialogs {
			if err == nil {
				t.Errorf("the browser opens a dialog of the type %s on %s", dialog.Type, dialog.URL)
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // The page has gone.
			}
		}
	})
	t.Cleanup(func() {
		stop()
		listeners.Wait()
	})
	return b
}

func (b *Tab) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *Tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, steps...))
}

// Go opens an address.
func (b *Tab) Go(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

// Front makes it the tab that is looked at.
func (b *Tab) Front() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, page.BringToFront, cdp.Empty{})
	b.check(err)
}

// Eval returns the value of a function of some arguments. While that throws, it tries again.
func Eval[T any](b *Tab, function string, arguments ...any) (result T) {
	b.t.Helper()
	encoded, err := json.Marshal(append([]any{}, arguments...))
	b.check(err)
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	script := fmt.Sprintf(`(() => { if (document.readyState !== "complete") throw new Error("the page is loading"); return (%s)(...%s) })()`, function, encoded)
	if err := harness.Until(ctx, func() (err error) {
		result, err = chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
		return err
	}); err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
		b.t.Fatalf("%v\non the page %s", err, text)
	}
	return result
}

// See waits until the page shows some texts, and returns all that it shows.
func (b *Tab) See(texts ...string) string {
	b.t.Helper()
	return Eval[string](b, `(...texts) => {
		const shown = document.body.innerText.replace(/\s+/g, " ");
		for (const text of texts) if (!shown.includes(text)) throw new Error("the page does not say: " + text);
		return shown;
	}`, anys(texts)...)
}

func anys(texts []string) (all []any) {
	for _, text := range texts {
		all = append(all, text)
	}
	return all
}

// finder returns the last control that is shown under a name, which in a list is the newest row's.
const finder = `(selector, name) => {
	const scope = document.querySelector("dialog[open], .menu[open]") ?? document;
	const words = (e) => (e.getAttribute("aria-label") ?? (e.labels?.[0]?.querySelector("span") ?? e.labels?.[0] ?? e).textContent).trim();
	const found = [...scope.querySelectorAll(selector)].findLast((e) => e.checkVisibility() && !e.closest("[aria-hidden]") && words(e) === name);
	if (!found) throw new Error("nothing is named: " + name);
	found.scrollIntoView({block: "center"});
	return found;
}`

// Click clicks a link, a button, a menu or a box.
func (b *Tab) Click(name string) {
	b.t.Helper()
	at := b.place(name)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// DoubleClick clicks twice in one place, and does something in between.
func (b *Tab) DoubleClick(name string, between func()) {
	b.t.Helper()
	at := b.place(name)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	between()
	b.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

func (b *Tab) place(name string) [2]float64 {
	b.t.Helper()
	return Eval[[2]float64](b, `(name) => {
		const target = (`+finder+`)("a, button, summary, [type=radio], [type=checkbox]", name);
		const box = target.getClientRects()[0], x = box.x + box.width / 2, y = box.y + box.height / 2;
		if (!target.contains(document.elementFromPoint(x, y))) throw new Error("something covers: " + name);
		return [x, y];
	}`, name)
}

// Follow is Click for what leads to another page.
func (b *Tab) Follow(name string) {
	b.t.Helper()
	b.Leave(func() { b.Click(name) })
}

// Leave does something, and waits for the page that it leads to.
func (b *Tab) Leave(act func()) {
	b.t.Helper()
	Eval[bool](b, `() => window.left = true`)
	act()
	Eval[bool](b, `() => { if (window.left) throw new Error("the page was not left"); return true }`)
}

// Fill replaces the text of an input.
func (b *Tab) Fill(label, text string) {
	b.t.Helper()
	Eval[bool](b, `(name) => { const input = (`+finder+`)("input, textarea", name); input.focus(); input.select(); return true }`, label)
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	b.check(err)
}

// Value returns what an input holds.
func (b *Tab) Value(label string) string {
	b.t.Helper()
	return Eval[string](b, `(name) => (`+finder+`)("input, textarea, select", name).value`, label)
}

// Choose picks an option by its words, with the arrow keys.
func (b *Tab) Choose(label, option string) {
	b.t.Helper()
	steps := Eval[int](b, `(name, option) => {
		const select = (`+finder+`)("select", name), at = [...select.options].findIndex((o) => o.text.startsWith(option));
		if (at < 0) throw new Error("no option is: " + option);
		select.focus();
		return at - select.selectedIndex;
	}`, label, option)
	b.Press(strings.Repeat(kb.ArrowDown, max(steps, 0)) + strings.Repeat(kb.ArrowUp, max(-steps, 0)))
}

// Press presses keys.
func (b *Tab) Press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// TabTo presses Tab until a control has the focus, and shows that it has.
func (b *Tab) TabTo(name string) {
	b.t.Helper()
	for range 80 {
		if Eval[bool](b, `(name) => {
			const e = document.activeElement;
			return (e.labels?.[0] ?? e).textContent.trim() === name && getComputedStyle(e).outlineStyle !== "none";
		}`, name) {
			return
		}
		b.Press(kb.Tab)
	}
	b.t.Fatalf("the keyboard does not reach %q", name)
}

// Attach chooses a file.
func (b *Tab) Attach(path string) {
	b.t.Helper()
	b.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{path}))
}

// Fetch returns what a link that starts with some words downloads.
func (b *Tab) Fetch(words string) string {
	b.t.Helper()
	return Eval[string](b, `async (words) => (await fetch([...document.links].find((a) => a.textContent.trim().startsWith(words)))).text()`, words)
}

// Look is one way to see a page.
type Look struct {
	Name   string
	Width  int64
	Scheme string
}

// Looks lists them all.
var Looks = []Look{{"wide-light", 1360, "light"}, {"narrow-dark", 390, "dark"}, {"wide-dark", 1360, "dark"}, {"narrow-light", 390, "light"}}

// Wear changes the window's width and its colours.
func (b *Tab) Wear(look Look) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(look.Width, 900))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.Scheme}}})
	b.check(err)
}

var axe = sync.OnceValues(func() ([]byte, error) {
	root, err := harness.Root()
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(root, ".tools", "web", "node_modules", "axe-core", "axe.min.js"))
})

// Audit fails the test if axe-core finds anything serious or critical, or the page is wider than the window,
// wide in light and narrow in dark. If SPLITFOLD_SCREENSHOTS names a folder, it saves every look there.
func (b *Tab) Audit(name string) {
	b.t.Helper()
	source, err := axe()
	b.check(err)
	b.See()
	_, err = chromedp.Run(b.ctx, chromedp.Evaluate[bool](string(source)+";true"))
	b.check(err)
	folder := os.Getenv("SPLITFOLD_SCREENSHOTS")
	for i, look := range Looks {
		if i < 2 || folder != "" {
			b.Wear(look)
		}
		if i < 2 {
			for _, fault := range Eval[[]string](b, audit) {
				b.t.Errorf("%s, %s: %s", name, look.Name, fault)
			}
		}
		if folder != "" {
			b.Photograph(filepath.Join(folder, name+"."+look.Name+".png"))
		}
	}
	b.Wear(Looks[0])
}

const audit = `async () => {
	const {violations} = await axe.run({preload: false, resultTypes: ["violations"]});
	const faults = violations.filter((v) => ["serious", "critical"].includes(v.impact)).map((v) => v.id + ": " + v.nodes[0].html + " " + v.nodes[0].failureSummary);
	const over = document.documentElement.scrollWidth - innerWidth;
	return over > 0 ? [...faults, "the page is " + over + " pixels too wide"] : faults;
}`

// Photograph saves the whole page.
func (b *Tab) Photograph(path string) {
	b.t.Helper()
	size := Eval[[2]int64](b, `() => [innerWidth, Math.min(document.documentElement.scrollHeight, 3000)]`)
	b.do(chromedp.EmulateViewport(size[0], size[1]))
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	b.check(err)
	b.check(os.WriteFile(path, picture, 0o600))
}
