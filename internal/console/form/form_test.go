package form

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/splitfold/splitfold/internal/filter"
)

var sample = Object{
	{Name: "name", Codec: Text}, {Name: "cap", Codec: Whole}, {Name: "start", Codec: Instant}, {Name: "ids", Codec: Words},
	{Name: "variants", Codec: Each{Object{{Name: "name", Codec: Text}, {Name: "config", Codec: Config}}}},
	{Name: "floor", Codec: Number, When: func(v Values) bool { return v.Get("name") != "plain" }},
}

func object(t *testing.T, text string) map[string]any {
	value, err := Decode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return value.(map[string]any)
}

func TestOnlyWhatIsTouchedChanges(t *testing.T) {
	const before = `{"floor":1.50,"ids":[" a"],"name":"x","other":{"n":9007199254740993},"start":"2026-03-01T10:00:05Z",` +
		`"variants":[{"name":"a"},{"config":{"on":"true","size":12345678901234567890},"name":"b"}]}`
	for _, c := range []struct {
		edit      func(Values)
		was, want string
	}{
		{func(Values) {}, "", ""},
		{func(v Values) { v.Add("variants") }, "", ""},
		{func(v Values) { v.set("cap", "50,000") }, `{"floor"`, `{"cap":50000,"floor"`},
		{func(v Values) { v.set("start", "2026-04-01T09:30") }, "03-01T10:00:05", "04-01T09:30:00"},
		{func(v Values) { v.set("ids", "b\r\n\r\n c,d ") }, `" a"`, `"b","c,d"`},
		{func(v Values) { v.Remove("variants.0") }, `{"name":"a"},`, ""},
		{func(v Values) { v.set("variants.0.config", "day: 2026-03-01") }, `{"name":"a"}`, `{"config":{"day":"2026-03-01"},"name":"a"}`},
		{func(v Values) { v.set("name", "plain") }, `"floor":1.50,"ids":[" a"],"name":"x"`, `"ids":[" a"],"name":"plain"`},
	} {
		v := Values{}
		sample.Fill(v, "", object(t, before))
		c.edit(v)
		read, err := sample.Read(v, "", object(t, before))
		if got, _ := json.Marshal(read); err != nil || string(got) != strings.Replace(before, c.was, c.want, 1) {
			t.Errorf("with %s for %s, got %s (%v)", c.want, c.was, got, err)
		}
	}
}

func TestAFaultNamesItsInput(t *testing.T) {
	for path, text := range map[string]string{"cap": "1,5", "floor": "NaN", "start": "soon", "variants.0.config": "green"} {
		_, err := sample.Read(Values{path: {text}, "variants.#": {"1"}}, "", nil)
		if err == nil || !strings.HasPrefix(err.Error(), path+": must be") {
			t.Errorf("%s = %s: %v", path, text, err)
		}
	}
}

var cohorts = map[string]string{
	`country == "JP" && age >= -1.5`:                 "is country JP|at-least age -1.5",
	`zip in ["007", 7, "12", "a,b"] or crm.on==true`: `one-of zip 007, 7, "12", "a,b"|is crm.on true`,
	`not audience("a b") and did("buy", 1, 30)`:      "not-in a b |within buy 30",
	`version(app) >= "2.10" and (a or not b)`:        "from-version app 2.10| a or not b ",
	`plan not in ["free"] and coupon != nil`:         "none-of plan free|set coupon ",
	"staff // only\n":                                " staff ",
	`name == "VALUE" and x == ""`:                    `is name VALUE|is x ""`,
}

func TestCohortsBecomeRules(t *testing.T) {
	for text, want := range cohorts {
		v := Values{}
		Cohort{}.Fill(v, "c", text)
		var got []string
		for _, row := range v.Rows("c") {
			r := v.Rule(row)
			got = append(got, r.Name+" "+r.Of+" "+r.Value)
		}
		if strings.Join(got, "|") != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestASuggestedStringStaysThatString(t *testing.T) {
	for _, text := range []string{"JP", "10001", "2.10", "true", "null", "a, b", " a", `"a"`, `a\b`, "a\nb"} {
		for operator, want := range map[string]string{"is": "x == %q", "one-of": "x in [%q]", "contains": "x contains %q"} {
			v := Values{"c.#": {"1"}, "c.0.of": {"x"}, "c.0.operator": {operator}, "c.0.value": {Typed(text)}}
			if got, err := v.Cohort("c"); got != fmt.Sprintf(want, text) {
				t.Errorf("%q gives %s (%v)", text, got, err)
			}
		}
	}
}

func TestAHalfWrittenRuleIsNotDropped(t *testing.T) {
	for _, rule := range []Values{{"c.0.of": {"country"}}, {"c.0.value": {"JP"}}, {"c.0.of": {"true or a"}, "c.0.value": {"1"}}} {
		rule.Add("c")
		if text, err := rule.Cohort("c"); err == nil {
			t.Errorf("%v is taken as %q", rule, text)
		}
	}
}

// What the rules spell must be what they were filled from, or editing one rule would change another.
func FuzzRulesKeepTheMeaning(f *testing.F) {
	for text := range cohorts {
		f.Add(text)
	}
	shape := func(text string) (all []string) {
		tree, err := parser.Parse(text)
		if err != nil {
			return nil
		}
		for _, term := range terms(tree.Node, max(junction(tree.Node), "all")) {
			all = append(all, ast.Dump(term))
		}
		return append(all, junction(tree.Node))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := filter.ParseCohort(text); err != nil || strings.TrimSpace(text) == "" {
			return
		}
		v := Values{}
		Cohort{}.Fill(v, "c", text)
		if spelled, err := v.Cohort("c"); err != nil || !slices.Equal(shape(spelled), shape(text)) {
			t.Errorf("%q became %q (%v)", text, spelled, err)
		}
	})
}

func TestMerge(t *testing.T) {
	theirs := object(t, `{"a":1,"b":2,"c":2,"d":2,"e":1,"new":2}`)
	kept := maps.Clone(theirs)
	merged, clashes := Merge(object(t, `{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1}`), object(t, `{"a":3,"b":1,"c":3,"d":2,"f":1}`), theirs)
	if !reflect.DeepEqual(merged, object(t, `{"a":3,"b":2,"c":3,"d":2,"new":2}`)) || !slices.Equal(clashes, []string{"c"}) || !reflect.DeepEqual(theirs, kept) {
		t.Errorf("got %v, with the clashes %v", merged, clashes)
	}
}
