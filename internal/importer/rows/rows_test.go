package rows

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

// read returns each row as "LINE name=text ...", or as "LINE!" if it is bad.
func read(t *testing.T, text string, hints Hints) ([]string, Layout) {
	t.Helper()
	source, err := Open(iotest.HalfReader(strings.NewReader(text)), hints)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for row := new(Row); ; {
		if err := source.Next(row); errors.Is(err, io.EOF) {
			return got, source.Layout()
		} else if err != nil {
			t.Fatal(err)
		}
		line := fmt.Sprint(row.Line)
		if row.Err != nil {
			line, row.Cells = line+"!", nil
		}
		for _, cell := range row.Cells {
			line += fmt.Sprintf(" %s=%s", source.Columns()[cell.Column], cell.Text)
		}
		got = append(got, line)
	}
}

func TestRows(t *testing.T) {
	long := strings.Repeat("x", 5*maxRowBytes)
	for _, c := range []struct {
		name, text, want, note string
		hints                  Hints
	}{
		{name: "line ends", text: "a,b\r\n1,2\r3,4\n\n5,", want: "2 a=1 b=2|3 a=3 b=4|5 a=5"},
		{name: "quotes", text: "a,b\n\"x\r\ny\", \"say \"\"hi\"\"\" \n5\" disk,\n", want: "2 a=x\r\ny b=say \"hi\"|4 a=5\" disk"},
		{name: "unclosed quote", text: "a,b\n1,\"x\n2,y\n3,z\n", want: "2!|3 a=2 b=y|4 a=3 b=z"},
		{name: "unclosed quote before a good one", text: "a,b\n1,\"x\n2,y\n3,\"z\"\n", want: "2!|3 a=2 b=y|4 a=3 b=z"},
		{name: "stray quotes in two columns", text: "a,b\n\"1,x\n2,y\"\n", want: "2!|3 a=2 b=y\""},
		{name: "stray quotes in one column", text: "a,b\n1,\"x\n2,y\"\n", want: "2 a=1 b=x\n2,y", note: "stray quote"},
		{name: "widths", text: "a,b,\n1\n1,2\n1,2,,\n1,2,3,4\n", want: "2!|3 a=1 b=2|4 a=1 b=2|5!"},
		{name: "long row", text: "a,b\n1," + long + "\n2,y\n", want: "2!|3 a=2 b=y"},
		{name: "not UTF-8", text: "a,b\n1,\xe9\n2,y\n", want: "2!|3 a=2 b=y"},
		{name: "semicolons", text: "a;b\n1,5;2,5\n3,5;4,5\n", want: "2 a=1,5 b=2,5|3 a=3,5 b=4,5"},
		{name: "tabs", text: "a\tb\tc\n\tx, y\t\n", want: "2 b=x, y"},
		{name: "sep line", text: "sep=:\r\na:b\r\n1:2\r\n", want: "3 a=1 b=2"},
		{name: "one column", text: "a\na\nb\n", want: "2 a=a|3 a=b"},
		{name: "title", text: "Report,,\n,,\na,b,c\n1,2,3\n", want: "4 a=1 b=2 c=3", note: "line 3 is the header"},
		{name: "details", text: "By,me\nA,b\n1,2\n", hints: Hints{Columns: []string{"a"}}, want: "3 A=1 b=2", note: "line 2 is the header"},
		{name: "header line", text: "x,y\na,b\n1,2\n", hints: Hints{HeaderLine: 2}, want: "3 a=1 b=2"},
		{name: "joined files", text: "a,b\n1,2\na,b\n3,4\n", want: "2 a=1 b=2|4 a=3 b=4"},
		{name: "names", text: ",a,a,a_3\n1,2,3,4\n", want: "2 column_1=1 a=2 a_3_=3 a_3=4", note: "repeats"},
		{name: "JSON Lines", text: "{\"a\":1,\"b\":null}\n{\"a\":\n7\n{\"c\":[2]}", want: "1 a=1|2!|3!|4 c=[2]"},
		{name: "not finite", text: `{"a":NaN,"b":"NaN}","c":[-Infinity,-1]}` + "\n" + `{"a":Infinity}{"a":NaNa}` + "\n" + `{"a":2}`, want: `1 b="NaN}" c=[null,-1]|2|2!|3 a=2`},
		{name: "JSON array", text: "[{\"a\":1},{\"a\":2}]", want: "1 a=1|1 a=2"},
		{name: "spread JSON", text: "[\n {\n  \"a\": x,\n  \"b\": [\n   {\"a\":9}\n  ]\n },\n {\n  \"a\": 2\n }\n]", want: "2!|8 a=2"},
		{name: "records", text: `{"a":"u","properties":{"b":2}}`, want: `1 a="u" b=2`},
		{name: "bad first line", text: "// x\n{\"a\":1}\n", hints: Hints{Name: "x.JSONL.gz"}, want: "1!|2 a=1"},
		{name: "long object", text: "{\"a\":\"" + long + "\"}\n{\"a\":1}\n", want: "1!|2 a=1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, layout := read(t, c.text, c.hints)
			notes := strings.Join(layout.Notes, "\n")
			if strings.Join(got, "|") != c.want || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
				t.Errorf("got %.200q with notes %q, want %q with %q", got, notes, c.want, c.note)
			}
		})
	}
}

func TestRowsAcrossWindows(t *testing.T) {
	const count = 150_000
	for header, format := range map[string]string{"a,b\r\n": "%d,\"\"\"x\"\"\"\r\n", "\r\n": "{\"a\":%d,\"b\":\"x\"}\r\n"} {
		text := []byte(header)
		for i := range count {
			text = fmt.Appendf(text, format, i)
		}
		got, _ := read(t, string(text), Hints{})
		if len(got) != count {
			t.Fatalf("%d rows, want %d", len(got), count)
		}
		for i, row := range got {
			if want := fmt.Sprintf(`%d a=%d b="x"`, i+2, i); row != want {
				t.Fatalf("got %q, want %q", row, want)
			}
		}
	}
}

// FuzzSource checks the contract of Row on any text.
func FuzzSource(f *testing.F) {
	for _, seed := range []string{"a,b\n1,\"x\n2,y", "sep=;\rt\r\ra;;a\r1;2;3", "[{\"a\":1},\n{\n\"b\":x}\n{\"properties\":{\"c\":\"\\u00e9\"}}]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		source, err := Open(bytes.NewReader(text), Hints{Columns: []string{"a"}})
		if err != nil {
			return
		}
		var row Row
		for count, line := 0, 1; source.Next(&row) == nil; count, line = count+1, row.Line {
			if count > len(text) || row.Line < line {
				t.Fatalf("row %d is on line %d, after line %d", count, row.Line, line)
			}
			for _, cell := range row.Cells {
				if row.Err == nil && (len(cell.Text) == 0 || !utf8.Valid(cell.Text) || (cell.JSON && !json.Valid(cell.Text)) || !utf8.ValidString(source.Columns()[cell.Column])) {
					t.Fatalf("line %d has the cell %+v", row.Line, cell)
				}
			}
		}
		if names := slices.Sorted(slices.Values(source.Columns())); len(slices.Compact(names)) != len(source.Columns()) {
			t.Fatalf("the columns are %q", source.Columns())
		}
	})
}

// FuzzSplit reads back what encoding/csv writes.
func FuzzSplit(f *testing.F) {
	f.Add("a \"b\"", "c,\r\nd")
	f.Fuzz(func(t *testing.T, a, b string) {
		want := []string{strings.TrimSpace(a), strings.TrimSpace(b)}
		var text bytes.Buffer
		if err := csv.NewWriter(&text).WriteAll([][]string{want}); err != nil {
			t.Fatal(err)
		}
		s := splitter{separator: ','}
		n, err := s.split(text.Bytes(), true)
		if err != nil || n != text.Len() || !slices.EqualFunc(s.cells, want, func(cell []byte, text string) bool { return string(cell) == text }) {
			t.Fatalf("%q gives %q after %d bytes (%v)", &text, s.cells, n, err)
		}
	})
}
