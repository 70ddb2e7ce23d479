package console

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/keys"
)

//go:embed templates static
var files embed.FS

const assetPath = root + "/static/"

// page is a template, and all that it is given.
type page struct {
	// Template names the file that defines main, and Section the entry of the menu.
	Template, Title, Section string
	Status                   int
	// Live pages are rendered again and again, for as long as they are open.
	Live bool
	Data any

	Caller keys.Caller
	Admin  bool
	Here   address
	Notice string
}

// notices are named in a redirect, so a link can put no words of its own on a page.
var notices = map[string]string{
	"saved": "Saved.", "deleted": "Deleted.", "start": "The experiment is running.", "pause": "The experiment is paused.",
	"ramp": "The traffic is changed.", "stop": "The experiment is stopped.", "ship": "The winner is shipped.",
	"revoked": "The key is revoked.", "sent": "A test event is on its way.",
}

func done(path, notice string) redirect { return redirect(path + "?done=" + notice) }

func (p *page) seenBy(v *visit) *page {
	query := v.URL.Query()
	p.Caller, p.Admin, p.Notice = v.caller, v.caller.May(), notices[query.Get("done")]
	query.Del("done")
	p.Here = address{v.URL.EscapedPath(), query}
	return p
}

// address is the URL of a page, from which those of its other views are made.
type address struct {
	Path  string
	Query url.Values
}

// With returns the URL with some parameters set, given as names and values in turn. An empty value removes one.
func (a address) With(pairs ...any) string {
	query, _ := url.ParseQuery(a.Query.Encode()) // It is a copy.
	for i := 0; i+1 < len(pairs); i += 2 {
		if query.Del(fmt.Sprint(pairs[i])); pairs[i+1] != "" {
			query.Set(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1]))
		}
	}
	return strings.TrimSuffix(a.Path+"?"+query.Encode(), "?")
}

// pathOf returns the page of a definition, or one below it.
func pathOf(section, name string, below ...string) string {
	return strings.Join(append([]string{root, section, url.PathEscape(name)}, below...), "/")
}

// templates holds each page, with the parts that all share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	parts := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/parts/*.html"))
	pages := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/*.html") // The pattern is valid.
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(parts.Clone()).ParseFS(files, name))
	}
	return pages
})

func (p *page) render(part string) ([]byte, error) {
	var out bytes.Buffer
	err := templates()[p.Template].ExecuteTemplate(&out, part, p)
	return out.Bytes(), err
}

func (c *Console) write(w http.ResponseWriter, p *page) {
	body, err := p.render("layout")
	if err != nil {
		c.Log.Error("a page could not be rendered", "page", p.Template, "error", err)
		http.Error(w, "The page could not be rendered. The server's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.Status, http.StatusOK))
	_, _ = w.Write(body) // The visitor has gone.
}

func (c *Console) problem(r *http.Request, err error) *page {
	status := api.StatusOf(err)
	if status >= http.StatusInternalServerError && !errors.Is(err, context.Canceled) && r.Pattern != "" {
		c.Log.Warn("a page failed", "route", r.Pattern, "error", err)
	}
	title := map[int]string{
		http.StatusNotFound: "Not found", http.StatusForbidden: "Not allowed", http.StatusServiceUnavailable: "Not available just now",
	}[status]
	return &page{Template: "problem", Title: cmp.Or(title, "That did not work"), Status: status, Data: map[string]any{
		"Message": sentence(err.Error()), "Back": returnPath(r), "Retry": status == http.StatusServiceUnavailable, "Posted": r.Method == http.MethodPost,
	}}
}

// assetVersion changes with any asset, so browsers may keep them for good.
var assetVersion = sync.OnceValue(func() string {
	hash := xxh3.New()
	names, _ := fs.Glob(files, "static/*") // These cannot fail on embedded files.
	for _, name := range names {
		content, _ := files.ReadFile(name)
		_, _ = hash.Write(content)
	}
	return strconv.FormatUint(hash.Sum64(), 36)
})

func asset(name string) string { return assetPath + assetVersion() + "/" + name }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	// During an upgrade, a server may be asked for the assets of another release.
	if r.URL.Path == asset(path.Base(r.URL.Path)) {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+path.Base(r.URL.Path))
}

const pageSize = 50

// paging is one page of a list.
type paging struct{ From, To, Total, Previous, Next int }

func paginate[T any](v *visit, list []T) ([]T, paging) {
	number, _ := strconv.Atoi(v.FormValue("page")) // Anything else is the first.
	number = max(1, min(number, (len(list)+pageSize-1)/pageSize))
	p := paging{From: (number-1)*pageSize + 1, To: min(number*pageSize, len(list)), Total: len(list), Previous: number - 1}
	if p.To < len(list) {
		p.Next = number + 1
	}
	return list[p.From-1 : p.To], p
}
