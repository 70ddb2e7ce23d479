package postgres

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

var forJSONB = map[string]string{
	`{"a":[1.50,-2,"e",true,null],"b":"é"}`:       `{"a":[1.50,-2,"e",true,null],"b":"é"}`,
	`{"a\u0000":"\\u0000 \ud83d\ude00 \ud83d\n"}`: "{\"a\uFFFD\":\"\\\\u0000 😀 \uFFFD\\u000a\"}",
	`{"a":1e999999,"b":-1E-20000,"c":2.5e3}`:      `{"a":"1e999999","b":-0,"c":2500}`,
	`[0.` + strings.Repeat("3", 20_000) + `]`:     `[0.3333333333333333]`,
	`[1` + strings.Repeat("0", 305) + `]`:         `[1` + strings.Repeat("0", 305) + `]`,
}

func TestJSONIsSpeltAsJSONBTakesIt(t *testing.T) {
	for text, want := range forJSONB {
		if got := string(appendJSON(nil, []byte(text))); got != want {
			t.Errorf("%.60s became %.60s, want %.60s", text, got, want)
		}
	}
}

func FuzzAppendJSON(f *testing.F) {
	for text := range forJSONB {
		f.Add([]byte(text))
	}
	for i := range 20 {
		for _, text := range []string{`1e999`, `9E999`, `"\u0000"`, `[1e999,"and more"]`} {
			f.Add([]byte(strings.Repeat(" ", i) + text))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var before, after any
		spelt := appendJSON(nil, text)
		if !json.Valid(text) || !utf8.Valid(text) {
			return
		}
		if plainJSON(text) && len(text) < longNumeral && !bytes.Equal(spelt, text) {
			t.Errorf("%q passes for plain, but becomes %q", text, spelt)
		}
		if err := json.Unmarshal(spelt, &after); err != nil {
			t.Fatalf("%q became %q: %v", text, spelt, err)
		}
		if json.Unmarshal(text, &before) == nil && !bytes.Contains(text, []byte(`\u0000`)) && !reflect.DeepEqual(before, after) {
			t.Errorf("%q became %q", text, spelt)
		}
	})
}

func TestParseNeverRepeatsAPassword(t *testing.T) {
	for _, location := range []string{"postgres://u:hunter2%zz@127.0.0.1/d", "postgres://u:hunter2/x@127.0.0.1/d", "password='hunter2"} {
		if _, err := Parse(location, DefaultSchema); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", location, err)
		}
	}
}
