package importer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/importer/rows"
)

// column is what the first reading shows of one column.
type column struct {
	name string
	// These say that the flag may mean this column.
	mayBeTime, mayBeVariant, mayBeEvent bool
	numbers                             numberSurvey
	dates                               dateSurvey
	variants                            tally
	filled                              bool
	// These are for an experiment's metrics. events has those of the rows that fill the column.
	sorts  sorts
	events tally

	// named says that a flag gives the column a role, so it is no property.
	named  bool
	typing typing
	// floated is for ids that a data frame has made floats of, as it does when one is missing.
	floated bool
}

// plan is how a file's rows become records. It is settled from the whole file
// before anything is sent, because an import should not be half right.
type plan struct {
	columns []*column
	// roles holds each role's column, or -1.
	roles [roles]int
	// anonymous is such a column too. It is no role, since roles go into the fingerprint.
	anonymous int
	dates     string
	// content stands for the file's bytes, and fingerprint for those and the flags.
	content, fingerprint string
	notes                []string
}

// survey reads the whole file, and settles the plan.
func survey(ctx context.Context, file File, o *Options, bad *badRows) (*plan, error) {
	digest := sha256.New()
	source, err := file.open("checking", o, digest)
	if err != nil {
		return nil, err
	}
	p, readable := new(plan), 0
	err = each(ctx, source, func(row *rows.Row) error {
		if row.Err != nil {
			bad.add(row.Line, row.Err.Error())
		} else {
			readable++
			p.meet(source.Columns(), o)
			for _, cell := range row.Cells {
				p.columns[cell.Column].add(row.Line, cell)
			}
			if o.Variant != "" {
				p.weigh(row)
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case readable == 0 && bad.count == 0:
		return nil, errors.New("the file has no rows")
	case readable == 0:
		return nil, errNoUsableRow
	}
	*bad = badRows{} // The second reading meets them again.
	layout := source.Layout()
	p.notes = layout.Notes
	if err := p.assignRoles(o); err != nil {
		return nil, err
	}
	_, _ = digest.Write([]byte(layout.Sheet)) // A hash cannot fail.
	p.identify(digest.Sum(nil), o)
	return p, errors.Join(p.settleDates(o), p.settleNumbers(o, layout.Separator == ';'))
}

func (p *plan) meet(names []string, o *Options) {
	for _, name := range names[len(p.columns):] {
		p.columns = append(p.columns, &column{
			name:         name,
			mayBeTime:    o.Time != "" && rows.Loose(name) == rows.Loose(o.Time),
			mayBeVariant: o.Variant != "" && rows.Loose(name) == rows.Loose(o.Variant),
			mayBeEvent:   o.EventColumn != "" && rows.Loose(name) == rows.Loose(o.EventColumn),
			typing:       typing{verbatim: o.keepsText != nil && o.keepsText(name)},
		})
	}
}

func (c *column) add(line int, cell rows.Cell) {
	if c.filled = true; c.mayBeTime {
		c.dates.add(line, textOf(cell))
	}
	if c.mayBeVariant {
		c.variants.add(line, textOf(cell))
	}
	if !cell.JSON {
		c.numbers.add(line, textOf(cell))
	} else if cell.Text[0] != '"' && !nests(cell) {
		c.numbers.plain++ // A sheet has text among its numbers.
	}
}

// weigh notes what metrics a row could feed.
func (p *plan) weigh(row *rows.Row) {
	var event []byte
	if at := slices.IndexFunc(row.Cells, func(cell rows.Cell) bool { return p.columns[cell.Column].mayBeEvent }); at >= 0 {
		event = textOf(row.Cells[at])
	}
	for _, cell := range row.Cells {
		c := p.columns[cell.Column]
		if c.sorts.add(cell); event != nil {
			c.events.add(row.Line, event)
		}
	}
}

// find returns the column that a flag names: by its exact name, or else the
// only one that is near enough.
func (p *plan) find(flag, name string) (int, error) {
	var all, near []string
	for _, c := range p.columns {
		if all = append(all, c.name); rows.Loose(c.name) == rows.Loose(name) {
			near = append(near, c.name)
		}
	}
	if len(near) > 1 {
		if cased := slices.DeleteFunc(slices.Clone(near), func(other string) bool { return !strings.EqualFold(other, name) }); len(cased) > 0 {
			near = cased
		}
	}
	switch {
	case slices.Contains(all, name):
		return slices.Index(all, name), nil
	case len(near) == 1:
		return slices.Index(all, near[0]), nil
	case len(near) > 1:
		return 0, fmt.Errorf("%s: %q may be any of %s; spell it as the file does", flag, name, list(near))
	}
	return 0, fmt.Errorf("%s: there is no column %q; the columns are %s", flag, name, list(all))
}

func (p *plan) assignRoles(o *Options) (err error) {
	for r, name := range o.columns() {
		if p.roles[r] = -1; name == "" {
			continue
		}
		if p.roles[r], err = p.find(role(r).flag(), name); err != nil && o.timeOptional {
			p.roles[r] = -1
			continue
		} else if err != nil {
			return err
		}
		p.columns[p.roles[r]].named = true
	}
	if p.anonymous = -1; o.Anonymous != "" {
		if p.anonymous, err = p.find("--anonymous", o.Anonymous); err != nil {
			return err
		}
		p.columns[p.anonymous].named = true
	}
	for _, name := range o.Text {
		at, err := p.find("--text", name)
		if err != nil {
			return err
		}
		p.columns[at].typing.verbatim = true
	}
	return nil
}

// identify derives what makes an import idempotent, and so must never change.
// It takes in only the flags that say what the rows are. An import that is run
// again with --control or --encoding thus adds just the rows that were missing.
func (p *plan) identify(content []byte, o *Options) {
	digest := sha256.New()
	fmt.Fprintf(digest, "%x %x %x", content, o.Experiment, o.Event)
	for _, at := range p.roles {
		if fmt.Fprint(digest, ","); at >= 0 {
			fmt.Fprintf(digest, "%x", p.columns[at].name)
		}
	}
	short := func(sum []byte) string { return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10])) }
	p.content, p.fingerprint = short(content), short(digest.Sum(nil))
}

func (p *plan) settleDates(o *Options) (err error) {
	if p.dates = o.Dates; p.dates == "" && p.roles[timeRole] >= 0 {
		c := p.columns[p.roles[timeRole]]
		if p.dates, err = c.dates.style(); err != nil {
			return fmt.Errorf("column %q: %w", c.name, err)
		}
	}
	return nil
}

func (p *plan) settleNumbers(o *Options, semicolons bool) (err error) {
	var numeric []*column
	points, commas := 0, 0
	for _, c := range p.columns {
		if c.named || c.typing.verbatim {
			continue
		}
		if c.numbers.numeric() {
			numeric, points, commas = append(numeric, c), points+c.numbers.points.count, commas+c.numbers.commas.count
		} else if c.numbers.amounts.count > c.numbers.strange.count {
			p.notef("column %q has numbers with a unit or a sign, such as %s; they stay text, and add nothing to a sum", c.name, &c.numbers.amounts)
		}
	}
	if at := p.roles[userRole]; at >= 0 && p.columns[at].numbers.numeric() {
		s := &p.columns[at].numbers
		if others := s.commas.count + s.eitherComma.count + s.eitherPoint.count; s.pointZero > 0 && s.pointZero == s.points.count+others && !p.columns[at].typing.verbatim {
			p.columns[at].floated = true
			p.notef("column %q: ids such as %s are read without the .0 (--text says otherwise)", p.columns[at].name, &s.points)
		} else if example := cmp.Or(s.points, s.commas, s.eitherComma, s.eitherPoint); example.count > 0 {
			p.notef("column %q has ids that look formatted as numbers, such as %s; they stay as they are written, and match only ids written so", p.columns[at].name, &example)
		}
	}
	for _, c := range numeric {
		s := &c.numbers
		if c.typing.decimal = map[string]byte{point: '.', comma: ','}[o.Decimal]; c.typing.decimal == 0 {
			if c.typing.decimal, err = s.decimalMark(evidentMark(points, commas), semicolons); err != nil {
				return fmt.Errorf("column %q: %w", c.name, err)
			}
			if example := cmp.Or(s.commas, s.eitherComma); example.count > 0 {
				p.notef("column %q: %s is read as %s (--decimal or --text says otherwise)", c.name, &example, c.typing.appendValue(nil, []byte(example.text)))
			}
		}
		if example := cmp.Or(s.amounts, s.strange); example.count > 0 {
			p.notef("column %q is mostly numbers, but has text such as %s (%d in all), which adds nothing to a sum", c.name, &example, s.amounts.count+s.strange.count)
		}
	}
	return nil
}

func (p *plan) notef(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

func (p *plan) properties() (names []string) {
	for _, c := range p.columns {
		if c.filled && !c.named {
			names = append(names, c.name)
		}
	}
	return names
}

// list quotes the first few names.
func list(names []string) string {
	const most = 20
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}
