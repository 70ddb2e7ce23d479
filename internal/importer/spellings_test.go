package importer

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/splitfold/splitfold/internal/importer/rows"
	"github.com/splitfold/splitfold/schemas"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func zipped(text string) string {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	member, _ := w.Create("data/f.csv")
	_, _ = member.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestIDsFormattedAsNumbersStayButAreNoted(t *testing.T) {
	s := new(recorder)
	report, err := s.run(t, "u\n\"1,116\"\n", Options{User: "u", Event: "e"})
	if err != nil || s.records[schemas.Event][0].user != "1,116" || !strings.Contains(fmt.Sprint(report.Notes), "formatted as numbers") {
		t.Errorf("error %v with %+v", err, report)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "user_id,time,city,paid\n007,2026-03-14 10:00:00,Köln,1234.5\n8,2026-03-02 22:30:00,NA,\n"
	const bzipped = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x11\x28\x18\x86\x00\x00\x29\x5f\x8c\x00\x10\x40\x07\x7f\xd0\x20\x09\x00\x00\xae\x27\x5e\x20\x01\x00\x08\x00\x20\x00\x54\x45\x36\xa3\x4d\x3d\x4d\x00\x30\x0d\x23\x20\xd5\x3d\x1a\x6a\x0f\x53\x46\x10\x00\x06\x2a\x6b\x64\x36\x84\x1e\x33\xf1\x63\x20\x4a\x82\x62\xf2\x8d\xc0\x81\x84\x9c\xa2\xe7\x30\x34\xda\x10\x85\x2c\x6a\xbb\xbc\x12\x48\xb8\x58\x40\x66\x32\x03\xa4\xe7\xed\x2a\xaf\x8a\x35\x1c\x39\xca\xd6\xfc\x5d\xc9\x14\xe1\x42\x40\x44\xa0\x62\x18"
	const want = `007 2026-03-14T10:00:00Z {"city":"Köln","paid":1234.5};8 2026-03-02T22:30:00Z {"city":"NA"};`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	latin, _ := charmap.Windows1252.NewEncoder().String(clean)
	for name, c := range map[string]struct{ text, encoding string }{
		"clean":        {text: clean},
		"BOM":          {text: "\ufeff" + clean},
		"UTF-16":       {text: utf16},
		"gzip":         {text: gzipped(clean)},
		"Windows-1252": {latin, "windows-1252"},
		"German":       {text: "Umsatz\r\n\r\nUser ID;TIME;city;paid\r\n007;14.03.2026 10:00;Köln;1.234,50\r\n8;02.03.2026 22:30;NA;\r\n;;;\r\n"},
		"units":        {text: strings.Replace(clean, "\n", "\n-,,,-\n", 1)},
		"zip":          {text: zipped(clean)},
		"zstd":         {text: string(zstd.EncodeTo(nil, []byte(clean)))},
		"bzip2":        {text: bzipped},
		"American":     {text: "user_id, time, city, paid\n007, 3/14/2026 10:00 AM, Köln, \"1,234.5\"\n8, 3/2/2026 10:30 pm, NA, N/A\n"},
		"JSON array":   {text: `[{"user_id":"007","time":"14 Mar 2026 10:00","city":"Köln","paid":1234.5},{"user_id":8,"time":1772490600000,"city":"NA","paid":null}]`},
	} {
		t.Run(name, func(t *testing.T) {
			events, _ := imported(t, c.text, Options{User: "user_id", Time: "time", Event: "e", Encoding: c.encoding})
			got := ""
			for _, r := range events {
				got += fmt.Sprintf("%s %s %s;", r.user, r.time, strings.Replace(r.properties, "1234.50", "1234.5", 1))
			}
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestValues(t *testing.T) {
	for _, c := range []struct {
		cells, want, note string
		o                 Options
	}{
		{cells: "TRUE|false|null", want: "true|false|"},
		{cells: "1e3|-2|.5|+3|−4|NaN|1.234", want: "1e3|-2|0.5|3|-4||1.234"},
		{cells: "1796009027406E06|9007199254740993|12", want: `"1796009027406E06"|"9007199254740993"|12`},
		{cells: "１４２.４４|３|2", want: "142.44|3|2"},
		{cells: "007|00.5|10", want: `"007"|"00.5"|10`},
		{cells: "+4915112345|555 123 456|NA|10.100.100.100|10.0.0.1", want: `"+4915112345"|"555 123 456"|"NA"|"10.100.100.100"|"10.0.0.1"`},
		{cells: "1,2|3,4,5|x", want: `"1,2"|"3,4,5"|"x"`},
		{cells: "1,234|9.5", want: "1234|9.5", note: "read as 1234"},
		{cells: "1.234|9,5|1\u00a0000|1.000.000", want: "1234|9.5|1000|1000000", note: "read as 9.5"},
		{cells: "1,234", o: Options{Decimal: comma}, want: "1.234"},
		{cells: "1,234", o: Options{Decimal: point}, want: "1234"},
		{cells: "1,234|1.10|true", o: Options{Text: []string{"P"}}, want: `"1,234"|"1.10"|"true"`},
		{cells: "$5|$6.50", want: `"$5"|"$6.50"`, note: "add nothing to a sum"},
		{cells: "1|2|#DIV/0!", want: `1|2|"#DIV/0!"`, note: `"#DIV/0!" on line 4`},
	} {
		s := new(recorder)
		c.o.Event = "e"
		report, err := s.run(t, "p\n\""+strings.ReplaceAll(c.cells, "|", "\"\n\"")+"\"\n", c.o)
		var got []string
		for _, r := range s.records[schemas.Event] {
			got = append(got, strings.TrimPrefix(strings.Trim(r.properties, "{}"), `"p":`))
		}
		notes := strings.Join(report.Notes, "\n")
		if err != nil || strings.Join(got, "|") != c.want || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s: got %s (%v) with notes %q, want %s", c.cells, got, err, notes, c.want)
		}
	}
}

func TestTimes(t *testing.T) {
	for _, c := range []struct{ text, style, want string }{
		{"2026-03-01T10:00:05.123456+09:00", "", "2026-03-01T01:00:05.123456Z"},
		{"2026-03-01 00:00:05+09", "", "2026-02-28T15:00:05Z"},
		{"2026-03-01 10:00:05 UTC", "", "2026-03-01T10:00:05Z"},
		{"2026/3/1", "", "2026-03-01T00:00:00Z"},
		{"20260301", "", "2026-03-01T00:00:00Z"},
		{"Mar 1, 2026, 1:05 PM", "", "2026-03-01T13:05:00Z"},
		{"01/02/2026", dayFirst, "2026-02-01T00:00:00Z"},
		{"01/02/26", monthFirst, "2026-01-02T00:00:00Z"},
		{"46082.5", serial, "2026-03-01T12:00:00Z"},
		{"46082.5", epoch, "1970-01-01T12:48:02.5Z"},
	} {
		if events, _ := imported(t, "t\n\""+c.text+"\"\n", Options{Time: "t", Event: "e", Dates: c.style}); events[0].time != c.want {
			t.Errorf("%s is %s, want %s", c.text, events[0].time, c.want)
		}
	}
	for _, text := range []string{"2026-03-01 10:00:05 PST", "2026-02-30", "0000-01-17", "10:00", "1772359205000000"} {
		if micros, err := newClock(dayFirst).read([]byte(text)); err == nil {
			t.Errorf("%s is read as %d", text, micros)
		}
	}
}

// FuzzRecords checks that the server takes every record that a file gives.
func FuzzRecords(f *testing.F) {
	f.Add("u;t;p\n1;14.03.2026;1.234,5\n2;0;\"\\\"")
	f.Add(`{"u":1.0,"t":"2026-03-01","p":{"a":["\ud800"]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		o := &Options{User: "u", Time: "t", Event: "e", Start: start}
		file := File{Bytes: strings.NewReader(text), Size: int64(len(text))}
		p, err := survey(t.Context(), file, o, new(badRows))
		if err != nil {
			return
		}
		source, err := file.open("", o, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		e, b, s := newEncoder(p, o), new(batch), new(recorder)
		for row := new(rows.Row); source.Next(row) == nil; {
			_ = e.encode(b, row) // A bad row adds nothing.
		}
		if s.ingest(schemas.Event, b.bodies[schemas.Event]); len(s.records[schemas.Event]) != len(b.lines) {
			t.Fatalf("%d of %d records are taken: %s", len(s.records[schemas.Event]), len(b.lines), b.bodies[schemas.Event])
		}
	})
}
