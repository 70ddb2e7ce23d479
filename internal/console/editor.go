package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/console/form"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/schemas"
)

// editor is a form for one definition. All its state travels in the form, so any server can take the next step.
type editor struct {
	*kind
	// Name is empty for a new definition. Base is the JSON of its Version, as it was opened.
	Name, Base string
	Version    int64
	// Draft is the JSON that the inputs were filled from. It keeps the fields that have none.
	Draft  string
	Values form.Values
	// AsText says that YAML is being edited, and not the inputs.
	AsText bool
	YAML   string

	// Fault is why it cannot be saved, and Refused says that saving was tried.
	Fault    *form.Error
	Refused  bool
	Conflict *conflict
	// Focus is the path of the input or list to move to.
	Focus string
	aids

	// document holds the definition as far as it could be read.
	document schemas.Definitions
}

// conflict is what others did to a definition while it was open.
type conflict struct {
	Deleted bool
	Last    change
	Theirs  []render.Difference
	Clashes []string
}

func (c *Console) editorRoutes() (routes []Route) {
	for _, k := range []*kind{experimentKind, metricKind, audienceKind, flagKind} {
		edit := func(ctx context.Context, v *visit) (any, error) { return c.edit(ctx, v, k) }
		for _, path := range []string{"/new/" + k.Section(), "/" + k.Section() + "/{name}/edit"} {
			routes = append(routes, get(path, edit).forAdmins(), post(path, edit))
		}
		routes = append(routes, post("/"+k.Section()+"/{name}/delete", func(ctx context.Context, v *visit) (any, error) {
			edit, err := c.Pipeline.Delete(ctx, k.Kind, v.PathValue("name"))
			if err == nil {
				_, _, err = c.Pipeline.Change(ctx, v.caller.Name, edit)
			}
			return done(root+"/"+k.Section(), "deleted"), err
		}))
	}
	return routes
}

func (c *Console) edit(ctx context.Context, v *visit, k *kind) (any, error) {
	e := &editor{kind: k, Name: v.PathValue("name"), Values: form.Values(v.PostForm)}
	operation, target, _ := strings.Cut(v.PostFormValue("_do"), " ")
	if operation == "check" { // The script asks whether it may post, before it gives up the page.
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }), nil
	} else if v.Method == http.MethodPost {
		e.resume()
	} else if err := c.open(ctx, e, v.FormValue("from")); err != nil {
		return nil, err
	}
	switch operation {
	case "add":
		e.Focus, e.Hasty = e.Values.Add(target), true
	case "remove":
		e.Focus, e.Hasty = e.Values.Remove(target), true
	}
	err := e.read()
	switch {
	case operation == "plan":
		e.Hasty = true
		c.plan(ctx, e)
	case operation == "form" && err == nil:
		e.load(e.encoded())
	case operation == "yaml" && err == nil:
		e.AsText = true
	case operation == "save" && err == nil:
		if err = c.save(ctx, v, e); err == nil {
			return done(pathOf(k.Section(), e.savedName()), "saved"), nil
		}
	case err == nil:
		err = c.rehearse(ctx, e)
	}
	p := &page{Template: "edit-" + string(k.Kind), Title: cmp.Or(e.Name, "New "+string(k.Kind)), Section: k.Section(), Data: e}
	if errors.Is(err, catalog.ErrStale) && operation == "save" {
		c.reconcile(e)
		p.Status, err = http.StatusConflict, e.read()
	}
	if err != nil {
		if e.Fault, e.Refused = faultOf(err), operation == "save" || operation == "form" || operation == "yaml"; e.Refused {
			p.Status = cmp.Or(p.Status, statusOf(err))
		}
	}
	c.aid(ctx, v, e)
	return p, nil
}

// open starts from the definition, or for a new one from a blank, or from a copy of another.
func (c *Console) open(ctx context.Context, e *editor, from string) error {
	current, name := c.catalog(), cmp.Or(e.Name, from)
	text := current.Encoded(e.Kind, name)
	_, err := current.Definitions(e.Kind, name)
	if err != nil && e.Kind == catalog.Audience { // A streamed one has no definition yet.
		_, err = c.Pipeline.Audience(ctx, name)
		text, _ = json.Marshal(schemas.Audience{Name: name}) // A string cannot fail.
	}
	switch {
	case err != nil:
		return err
	case name == "":
		text = []byte(e.blank)
	case e.Name == "":
		text = e.copied(text)
	case current.Encoded(e.Kind, name) != nil:
		e.Base, e.Version = string(text), current.Version(e.Kind, name)
	}
	e.load(text)
	return nil
}

func members(text []byte) map[string]any {
	value, _ := form.Decode(text) // What is not an object has no members.
	object, _ := value.(map[string]any)
	if object == nil {
		return map[string]any{}
	}
	return object
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // It came from JSON or from the form's codecs.
	return text
}

// copied leaves out what belongs to the life of the original. In place of a ramp, a copy
// gets the traffic that the ramp began with.
func (e *editor) copied(text []byte) []byte {
	object := members(text)
	object["name"] = fmt.Sprint(object["name"], "-copy")
	if steps := listOf(object["ramp"]); len(steps) > 0 && object["traffic"] == nil {
		object["traffic"] = members(encode(steps[0]))["traffic"]
	}
	for _, field := range []string{"winner", "start", "end", "ramp"} {
		delete(object, field)
	}
	if e.Kind == catalog.Experiment {
		object["status"] = schemas.Draft
	}
	return encode(object)
}

// load fills the inputs.
func (e *editor) load(text []byte) {
	e.Draft, e.AsText, e.Values = string(text), false, form.Values{"_lift": {cmp.Or(e.Values.Get("_lift"), "5")}}
	e.form.Fill(e.Values, "", members(text))
}

func (e *editor) resume() {
	e.Base, e.Draft, e.YAML, e.AsText = e.Values.Get("_base"), e.Values.Get("_draft"), e.Values.Get("_yaml"), e.Values["_yaml"] != nil
	e.Version, _ = strconv.ParseInt(e.Values.Get("_version"), 10, 64) // Without one, nothing can be replaced.
}

// read parses the inputs or the YAML, and writes the YAML of the inputs.
func (e *editor) read() (err error) {
	text := []byte(e.YAML)
	if !e.AsText {
		var object any
		if object, err = e.form.Read(e.Values, "", members([]byte(e.Draft))); object == nil {
			object = struct{}{}
		}
		text = encode(map[string]any{e.Section(): []any{object}})
	}
	document, failed := schemas.ParseDefinitions(text)
	if failed != nil {
		return cmp.Or(err, error(&form.Error{Message: failed.Error()}))
	}
	if lists := members(encode(document)); len(lists) != 1 || len(listOf(lists[e.Section()])) != 1 {
		return &form.Error{Message: fmt.Sprintf("the YAML must define one %s under %s, and nothing else", e.Kind, e.Section())}
	}
	if e.document = document; !e.AsText {
		text, failed = document.YAML()
		e.YAML = string(text)
	}
	if e.Name != "" && e.savedName() != e.Name {
		failed = &form.Error{Path: "name", Message: "cannot change; duplicate it to get another"}
	}
	return cmp.Or(err, failed)
}

func listOf(value any) []any {
	list, _ := value.([]any)
	return list
}

// encoded returns the definition that was read, as the catalog would store it.
func (e *editor) encoded() []byte { return encode(listOf(members(encode(e.document))[e.Section()])[0]) }

func (e *editor) savedName() string { return fmt.Sprint(members(e.encoded())["name"]) }

func (c *Console) editOf(ctx context.Context, e *editor) (catalog.Edit, error) {
	edit, err := c.Pipeline.Apply(ctx, e.document)
	return catalog.IfVersion(e.Kind, e.savedName(), e.Version, edit), err
}

func (c *Console) rehearse(ctx context.Context, e *editor) error {
	edit, err := c.editOf(ctx, e)
	if err == nil {
		_, err = edit(c.catalog())
	}
	return err
}

func (c *Console) save(ctx context.Context, v *visit, e *editor) error {
	edit, err := c.editOf(ctx, e)
	if err == nil {
		_, _, err = c.Pipeline.Change(ctx, v.caller.Name, edit)
	}
	return err
}

// reconcile puts the edits of others into the form, to be looked over and saved again.
func (c *Console) reconcile(e *editor) {
	current := c.catalog()
	theirs := current.Encoded(e.Kind, e.Name)
	e.Conflict = &conflict{Deleted: theirs == nil, Theirs: render.Differences([]byte(cmp.Or(e.Base, "{}")), theirs)}
	for _, entry := range c.Pipeline.Definitions.History(e.Kind, e.Name, maxChanges, false) {
		if entry.Before != nil || entry.After != nil {
			e.Conflict.Last = describe(entry)
			break
		}
	}
	if theirs == nil {
		e.Base, e.Version = "", 0
		return
	}
	var merged map[string]any
	merged, e.Conflict.Clashes = form.Merge(members([]byte(e.Base)), members(e.encoded()), members(theirs))
	e.Base, e.Version = string(theirs), current.Version(e.Kind, e.Name)
	e.load(encode(merged))
}

// located matches how the catalog says which definition, and then which field, is at fault.
var located = regexp.MustCompile(`^(?:[^\n]*?\w+s\[0\] \([^\n]*?\): )?(?:([a-z_][a-z_.\[\]0-9]*): )?((?s:.*))$`)

func faultOf(err error) *form.Error {
	if fault, ok := errors.AsType[*form.Error](err); ok {
		return fault
	} else if errors.Is(err, catalog.ErrStale) {
		return &form.Error{Message: "someone else has changed this since you opened it; saving will show you their changes first"}
	}
	parts := located.FindStringSubmatch(err.Error())
	return &form.Error{Path: strings.NewReplacer("[", ".", "]", "").Replace(parts[1]), Message: parts[2]}
}

func statusOf(err error) int {
	if _, ok := errors.AsType[*form.Error](err); ok {
		return http.StatusBadRequest
	}
	return api.StatusOf(err)
}

// Field returns what the template of an input needs: its path, its label, and more settings as names and values.
func (e *editor) Field(path, label string, settings ...any) map[string]any {
	f := pairs(settings...)
	f["Path"], f["Label"], f["Value"], f["Hidden"] = path, label, e.Values.Get(path), !e.Applies(path)
	if e.Refused && e.Fault.Path == path {
		f["Fault"] = sentence(e.Fault.Message)
	}
	return f
}

// Applies reports whether an input has a meaning, as the others stand.
func (e *editor) Applies(path string) bool {
	name, _, _ := strings.Cut(path, ".")
	return e.form.Applies(e.Values, name)
}

// Has reports whether any of some inputs is filled in.
func (e *editor) Has(paths ...string) bool {
	for _, path := range paths {
		if e.Values.Get(path) != "" || len(e.Values.Rows(path)) > 0 || (e.Refused && strings.HasPrefix(e.Fault.Path, path)) {
			return true
		}
	}
	return false
}
