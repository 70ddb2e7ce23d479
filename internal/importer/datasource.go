package importer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/importer/rows"
	"github.com/splitfold/splitfold/internal/instant"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Target is the datasource that a file is indexed into.
type Target struct {
	Datasource string
	// Spec is a Druid ingestion spec, or nil.
	Spec []byte
}

// Indexed says what Index did.
type Indexed struct {
	Report
	datasource.Outcome
	// Filtered counts the rows that the spec left out.
	Filtered int
}

// Index imports a file into a datasource, all at once or not at all. The report is never nil.
// The options Replace and Append overrule the spec. Without any of the three, rows are appended.
func Index(ctx context.Context, server *client.Client, file File, o Options, target Target) (*Indexed, error) {
	r, bad := new(Indexed), new(badRows)
	defer func() { r.Bad, r.FirstBad = bad.count, bad.first }()
	spec, err := target.settle(&o)
	if err != nil {
		return r, err
	}
	existing, err := server.Datasource(ctx, target.Datasource)
	if refusal, _ := errors.AsType[*api.Error](err); err != nil && (refusal == nil || refusal.Status != http.StatusNotFound) {
		return r, err
	}
	p, err := survey(ctx, file, &o, bad)
	if err != nil {
		return r, fmt.Errorf("%s: %w", file.Name, err)
	}
	if r.Notes = p.notes; slices.Contains(p.properties(), query.TimeField) {
		r.notef("the column %s is left out, since %q is the time", query.TimeField, o.Time)
	}
	id := datasource.Import{File: filepath.Base(file.Name), Fingerprint: fmt.Sprintf("%s-%.8x", p.fingerprint, sha256.Sum256(target.Spec))}
	replace := o.Replace || (!o.Append && !spec.Append)
	if replace { // It changes nothing only if no other import has followed it.
		existing.Imports = existing.Imports[max(0, len(existing.Imports)-1):]
	}
	if r.Repeated, err = target.compare(&o, id, existing.Imports); r.Repeated || err != nil {
		return r, err
	}
	if o.DryRun {
		server = nil
	}
	u := NewUpload(ctx, server, target.Datasource, spec)
	defer u.Abandon()
	if err := r.read(ctx, file, &rowIndexer{encoder: newEncoder(p, &o), spec: spec, into: u.Indexer}, bad); err != nil {
		return r, fmt.Errorf("%s: %w", file.Name, err)
	}
	for _, c := range u.Schema().Columns {
		if r.Properties = append(r.Properties, c.Name); c.Aggregator == "" && !u.Met(c.Name) {
			r.notef("no row has the dimension %q", c.Name)
		}
	}
	r.Outcome, err = u.Commit(ctx, id, replace)
	return r, err
}

// settle returns the spec, and lets it say how the file is read where no flag does.
func (t *Target) settle(o *Options) (spec *druid.Spec, err error) {
	if err := datasource.CheckName(t.Datasource); err != nil {
		return nil, fmt.Errorf("--datasource: %w", err)
	}
	if spec = druid.DefaultSpec(); t.Spec != nil {
		if spec, err = druid.ParseSpec(t.Spec); err != nil {
			return nil, fmt.Errorf("--spec: %w", err)
		}
	}
	o.Time, o.Separator, o.HeaderLine = cmp.Or(o.Time, spec.TimeColumn), cmp.Or(o.Separator, spec.Separator), cmp.Or(o.HeaderLine, spec.HeaderLine)
	if o.keepsText, o.timeOptional = spec.KeepsText, spec.MissingTime != nil; spec.ReadTime != nil {
		o.Dates = epoch // The spec's format decides, so there is nothing to find out.
	}
	switch {
	case o.Time == "":
		return nil, errors.New("--datasource needs --time COLUMN, or a --spec that names it")
	case o.User+o.ID+o.Variant+o.Experiment+o.Control+o.Event+o.EventColumn != "":
		return nil, errors.New("the rows of a datasource are no exposures or events, so only --time names a column")
	}
	return spec, o.CheckReading()
}

// compare reports whether the datasource has the import already. It fails if a corrected
// file would double the rows.
func (t *Target) compare(o *Options, id datasource.Import, earlier []datasource.Import) (repeated bool, err error) {
	if !o.Replace && slices.ContainsFunc(earlier, func(i datasource.Import) bool { return i.Fingerprint == id.Fingerprint }) {
		return true, nil
	}
	if t.Spec == nil && !o.Replace && !o.Append && slices.ContainsFunc(earlier, func(i datasource.Import) bool { return i.File == id.File }) {
		return false, fmt.Errorf("%s has rows from another %s; give --replace to replace the days that this one covers, or --append to keep both", t.Datasource, id.File)
	}
	return false, nil
}

func (r *Indexed) read(ctx context.Context, file File, x *rowIndexer, bad *badRows) error {
	source, err := file.open("indexing", x.options, io.Discard)
	if err != nil {
		return err
	}
	err = each(ctx, source, func(row *rows.Row) error {
		if err := x.checkUnchanged(source, row); err != nil {
			return err
		}
		micros, err := x.convert(row)
		if err != nil {
			bad.add(row.Line, err.Error())
			return nil
		}
		err = x.into.Add(micros, x.names, x.values)
		switch _, isBad := errors.AsType[druid.BadValueError](err); {
		case isBad:
			bad.add(row.Line, err.Error())
		case errors.Is(err, druid.ErrFiltered):
			r.Filtered++
		default:
			r.Rows++
			return err
		}
		return nil
	})
	if err == nil && r.Rows == 0 {
		return errNoUsableRow
	}
	return err
}

// rowIndexer turns rows into named values.
type rowIndexer struct {
	*encoder
	spec   *druid.Spec
	into   *druid.Indexer
	names  []string
	values []value.Value
	json   []byte
}

func (x *rowIndexer) convert(row *rows.Row) (micros int64, err error) {
	if row.Err != nil {
		return 0, row.Err
	}
	x.names, x.values, x.json = x.names[:0], x.values[:0], x.json[:0]
	for _, cell := range row.Cells {
		c, start := x.plan.columns[cell.Column], len(x.json)
		switch delimiter := []byte(x.spec.ListDelimiter); {
		case c.named:
		case cell.JSON && c.typing.verbatim && !nests(cell) && cell.Text[0] != '"':
			x.add(c.name, value.OfString(string(cell.Text)))
		case cell.JSON:
			x.addJSON(c.name, cell.Text)
		case len(delimiter) > 0 && bytes.Contains(cell.Text, delimiter):
			var elements []value.Value
			for element := range strings.SplitSeq(string(cell.Text), x.spec.ListDelimiter) {
				elements = append(elements, value.OfString(element))
			}
			x.add(c.name, value.OfList(elements))
		default:
			if x.json = c.typing.appendValue(x.json, cell.Text); len(x.json) > start {
				x.add(c.name, value.FromJSON(x.json[start:]))
			}
		}
	}
	return x.time(row)
}

// addJSON joins the names of nested fields by dots, as in events.
func (x *rowIndexer) addJSON(name string, raw []byte) {
	if raw[0] != '{' || len(name) > schemas.MaxFlatName {
		x.add(name, value.FromJSON(raw))
		return
	}
	for it := jsonscan.Open(raw, 0); it.Next(); {
		x.addJSON(name+"."+string(it.Name()), it.Value)
	}
}

func (x *rowIndexer) add(name string, v value.Value) {
	x.names, x.values = append(x.names, cmp.Or(x.spec.Paths[name], name)), append(x.values, v)
}

func (x *rowIndexer) time(row *rows.Row) (micros int64, err error) {
	text, err := x.text(row, x.plan.roles[timeRole])
	switch {
	case err != nil:
		return 0, err
	case len(text) == 0 && x.spec.MissingTime != nil:
		micros = *x.spec.MissingTime
	case len(text) == 0:
		return 0, fmt.Errorf("%q is missing or empty", x.options.Time)
	case x.spec.ReadTime == nil:
		return x.clock.read(text)
	default:
		micros, err = x.spec.ReadTime(string(text))
	}
	if err == nil && !instant.InRange(micros) {
		err = fmt.Errorf("the time %.64q is outside the years 1 to 9999", text)
	}
	return micros, err
}
