package importer

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/schemas"
)

func TestARowIsAnExposureAndAnEvent(t *testing.T) {
	events, exposures := imported(t, "u,t,id,v,e,n\n007,2026-03-01 10:00:05.25,1796009027406E06,01,true,9.5\n8,1772359205,,01,x,\n",
		Options{User: "U", Time: "t", ID: "id", Experiment: "exp", Variant: "v", EventColumn: "e"})
	// A change to the fingerprint would let every past import in a second time.
	const fingerprint = "xd6czsv55f7gz4gr"
	want := []record{
		{"1796009027406E06", "007", "true", "", "2026-03-01T10:00:05.25Z", `{"n":9.5}`, fingerprint},
		{fingerprint + "-2", "8", "x", "", "2026-03-01T10:00:05Z", `{}`, fingerprint},
	}
	if !slices.Equal(events, want) {
		t.Errorf("the events are %v, want %v", events, want)
	}
	for i := range want {
		want[i].name, want[i].variant = "exp", "01"
	}
	if !slices.Equal(exposures, want) {
		t.Errorf("the exposures are %v, want %v", exposures, want)
	}
}

func TestDerivedIdentities(t *testing.T) {
	const text = "v\nx\nx\n"
	events, _ := imported(t, text, Options{Event: "e"})
	renamed, _ := imported(t, text, Options{Event: "f"})
	other, _ := imported(t, text+"x\n", Options{Event: "e"})
	_, exposures := imported(t, text, Options{Experiment: "exp", Variant: "v"})
	_, again := imported(t, gzipped(text), Options{Experiment: "exp", Variant: "V", Control: "x", Encoding: "latin1"})
	for claim, holds := range map[string]bool{
		"equal rows are different people":        events[0].user != events[1].user && events[0].id != events[1].id,
		"the same bytes are the same people":     events[1].user == exposures[1].user,
		"other bytes are other people":           events[0].user != other[0].user,
		"another event is another record":        events[0].id != renamed[0].id,
		"the same import gives the same records": slices.Equal(exposures, again),
		"rows without times have the start":      events[1].time == "2026-06-01T00:00:00Z",
	} {
		if !holds {
			t.Errorf("it is not so that %s", claim)
		}
	}
}

func TestAPlaceholderAmongNumericIDsIsNoUser(t *testing.T) {
	for text, bad := range map[string]int{"u\n1\n2\nNA\n#REF!\nNaN\n3\n": 3, "u\nDE\nNA\nJP\n": 0} {
		if report, err := new(recorder).run(t, text, Options{User: "u", Event: "e"}); err != nil || report.Rows != 3 || report.Bad != bad {
			t.Errorf("%q: error %v with %+v", text, err, report)
		}
	}
}

func TestUserIDsLoseAPointZeroOnlyIfNoneHasAFraction(t *testing.T) {
	for text, want := range map[string]string{"u\n42.0\n7\n": "42", "u\n42.0\n42.1\n": "42.0", "u\n42.0\nann\nbob\n": "42.0"} {
		if events, _ := imported(t, text, Options{User: "u", Event: "e"}); events[0].user != want {
			t.Errorf("%q gives the user %q, want %q", text, events[0].user, want)
		}
	}
}

func TestBadRowsAreListedAndTheRestKept(t *testing.T) {
	deep := strings.Repeat("[", 31) + strings.Repeat("]", 31)
	rows := []struct{ text, reason string }{
		{`{"u":"no","t":1}`, "by the server"},
		{`{"t":1}`, `"u" is missing`},
		{`{"u":[1],"t":1}`, "string or a number"},
		{`{"u":"` + strings.Repeat("x", 1025) + `","t":1}`, "longer than"},
		{`{"u":1,"t":"soon"}`, "not a time"},
		{`{"u":1,"t":"2026-06-03"}`, "a day ahead"},
		{`{"u":1,"t":1,"p":` + deep + `}`, "nested"},
		{`{"u":1,"t":1,"p":"` + strings.Repeat("x", schemas.MaxRecordBytes-30) + `"}`, "larger than"},
		{`{"u":1,`, "invalid JSON"},
	}
	text := ""
	for _, row := range rows {
		text += row.text + "\n"
	}
	s := &recorder{rejectedUser: "no"}
	report, err := s.run(t, text+`{"u":42.0,"t":1}`+strings.Repeat("\n{}", 30), Options{User: "u", Time: "t", Event: "e"})
	if err != nil || report.Rows != 1 || report.Bad != len(rows)+30 || len(report.FirstBad) != maxListed || s.records[schemas.Event][0].user != "42" {
		t.Fatalf("error %v with %+v", err, report)
	}
	for i, row := range rows {
		if got := report.FirstBad[i]; got.Line != i+1 || !strings.Contains(got.Reason, row.reason) {
			t.Errorf("got %+v, want line %d with %q", got, i+1, row.reason)
		}
	}
}

func TestRefusalsSendNothing(t *testing.T) {
	timed, packed := Options{Event: "e", Time: "t"}, gzipped("a\n"+strings.Repeat("1\n", 1<<20))
	for _, c := range []struct {
		text string
		o    Options
		want string
	}{
		{"a\n1\n", Options{}, "say what the rows are"},
		{"a\n1\n", Options{Variant: "a"}, "go together"},
		{"a\n1\n", Options{Event: "e", EventColumn: "a"}, "not both"},
		{"a\n1\n", Options{Event: "e", Encoding: "morse"}, "--encoding"},
		{"a,b\n1,2\n", timed, `no column "t"; the columns are "a", "b"`},
		{"Ab,aB\n1,2\n", Options{Event: "e", User: "ab"}, "spell it as the file does"},
		{"v\nx\n", Options{Experiment: "exp", Variant: "v", Control: "y"}, "no row has the variant"},
		{"u,v\n1,\n", Options{Experiment: "exp", Variant: "v", Control: "y"}, "no row is usable"},
		{" \n", timed, "empty"},
		{"t\n", timed, "no rows"},
		{"t\nsoon\n", timed, "no row is usable"},
		{"PK\x03\x04\x14\x00", timed, "damaged"},
		{"\xd0\xcf\x11\xe0\xa1", timed, "save it as .xlsx"},
		{"a\x00b\x00", timed, "not CSV"},
		{"a\n1\n", Options{Event: "e", Replace: true, Append: true}, "not both"},
		{packed[:len(packed)-10], Options{Event: "e"}, "cut short"},
		{"t\n26/03/01\n26/03/02\n", timed, "--dates ymd"},
		{"t\n01/02/2026\n", timed, "--dates dmy"},
		{"t\n13/02/2026\n02/13/2026\n", timed, "--dates dmy"},
		{"t\n46082.5\n", timed, "--dates serial"},
		{"a,b\nx,\"1,234\"\n", Options{Event: "e"}, "--decimal"},
		{"a;b\nx;1.234\n", Options{Event: "e"}, "--decimal"},
	} {
		s := new(recorder)
		if _, err := s.run(t, c.text, c.o); err == nil || !strings.Contains(err.Error(), c.want) || s.largest+s.begun > 0 {
			t.Errorf("%.40q: error %v after sending %d bytes, want %q", c.text, err, s.largest, c.want)
		}
	}
}

func TestTheExperiment(t *testing.T) {
	for _, c := range []struct {
		name, variants, control, before, forbidden, after, message string
		refused                                                    bool
	}{
		{name: "evident", variants: "z b Control", after: "Control b z"},
		{name: "single", variants: "z", after: "z"},
		{name: "named", variants: "a z", control: "z", after: "z a"},
		{name: "no control", variants: "x y", message: "--control"},
		{name: "two controls", variants: "a control", message: "--control"},
		{name: "lookalikes", variants: "a b B", after: "a B b", message: "look alike"},
		{name: "defined", variants: "a b c", before: "b a", after: "b a", message: `exclude the rows with "c"`},
		{name: "contradicted", variants: "a b", control: "a", before: "b a", after: "b a", message: "never changes", refused: true},
		{name: "server key", variants: "a b", forbidden: "/v1/definitions /v1/apply", message: "may not read"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &recorder{forbidden: c.forbidden}
			if control, treatment, ok := strings.Cut(c.before, " "); ok {
				s.definitions.Experiments = []schemas.Experiment{{Name: "exp", Variants: []schemas.Variant{{Name: control}, {Name: treatment}}}}
			}
			report, err := s.run(t, "v\n"+strings.ReplaceAll(c.variants, " ", "\n"), Options{Experiment: "exp", Variant: "v", Control: c.control})
			after, rows := "", len(strings.Fields(c.variants))
			for _, e := range s.definitions.Experiments {
				after += strings.Join(e.VariantNames(), " ")
			}
			if c.refused {
				rows = 0
			}
			if (err != nil) != c.refused || after != c.after || len(s.records[schemas.Exposure]) != rows || !strings.Contains(fmt.Sprint(err, report.Notes), c.message) {
				t.Errorf("error %v with %+v; the variants are %q", err, report, after)
			}
		})
	}
}

func TestADryRunChangesNothing(t *testing.T) {
	s := new(recorder)
	report, err := s.run(t, "v\na\nb\n", Options{Experiment: "exp", Variant: "v", DryRun: true})
	if err != nil || report.Rows != 2 || len(report.Defined) != 2 || s.largest > 0 || !s.definitions.Empty() {
		t.Errorf("error %v with %+v, after sending %d bytes", err, report, s.largest)
	}
}

func TestALargeFileGoesInBoundedBodies(t *testing.T) {
	const count = 40_000
	text := []byte("u,p\n")
	for i := range count {
		text = fmt.Appendf(text, "%d,some text\n", i)
	}
	s := &recorder{rejectedUser: "30000"}
	report, err := s.run(t, string(text), Options{User: "u", Event: "e"})
	users := map[string]bool{}
	for _, r := range s.records[schemas.Event] {
		users[r.user] = true
	}
	if err != nil || report.Rows != count-1 || s.synced != count-1 || len(users) != count-1 || s.largest > bodyBytes+1024 || report.FirstBad[0].Line != 30002 {
		t.Errorf("error %v with %+v: %d users, %d synced, a body of %d bytes", err, report, len(users), s.synced, s.largest)
	}
}

func TestStandardInputCanBeReadAgain(t *testing.T) {
	file, done, err := Open(t.Context(), "-", strings.NewReader("a\n1\n"))
	if err != nil {
		t.Fatal(err)
	}
	defer done()
	for range 2 {
		if text, err := io.ReadAll(io.NewSectionReader(file.Bytes, 0, file.Size)); err != nil || string(text) != "a\n1\n" {
			t.Errorf("got %q (%v)", text, err)
		}
	}
}
