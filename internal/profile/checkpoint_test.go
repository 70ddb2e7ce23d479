package profile_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// What the store answers is tested against an oracle, in package reach.

func change(t testing.TB, s *profile.Store, ordinal uint32, set string) {
	var reader schemas.Reader
	reader.Reset(schemas.Profile, []byte(`{"user_id":1,"add":["vip"],"set":`+set+`}`), schemas.Clock{})
	if reader.Next(); reader.Err != nil || s.Change(ordinal, time.Unix(1, 0), reader.Record.Properties) != nil {
		t.Fatal(set, reader.Err)
	}
}

func body(t testing.TB, s *profile.Store) []byte {
	var file bytes.Buffer
	if err := s.Checkpoint().Write(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()[wire.HeaderSize : file.Len()-8]
}

func TestOverwrittenValuesDoNotPileUp(t *testing.T) {
	var s profile.Store
	for i := range 50_000 {
		change(t, &s, uint32(i%10), fmt.Sprintf(`{"seen":"at-%d","cart":["sku-%[1]d"]}`, i))
	}
	if size, last := len(body(t, &s)), s.Pages()[0].Get(9, "cart"); size > 4000 || last.Text != `["sku-49999"]` {
		t.Errorf("ten profiles take %d bytes, and the last has %s", size, last.Text)
	}
}

// FuzzLoad gives any body a good checksum. What loads must bear every use.
func FuzzLoad(f *testing.F) {
	var seed profile.Store
	change(f, &seed, 1, `{"a":"text","b":[1,"x",[2],null],"c":{"lat":1,"lon":2}}`)
	change(f, &seed, 2, `{"a":2.5,"b":true}`)
	image := body(f, &seed)
	change(f, &seed, 1, `{"a":null}`)
	f.Add(append(image, body(f, &seed)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var file bytes.Buffer
		w := wire.Format{Magic: "SFPR", Version: 1}.NewWriter(&file)
		var s profile.Store
		if w.Put(data); w.Close() != nil || s.Load([][]byte{file.Bytes()}, 10, false) != nil {
			return
		}
		for _, page := range s.Pages() {
			for _, name := range []string{"a", "b", "c"} {
				page.Select(new(profile.Work), profile.NewTest(filter.OneOf(name, []string{"x"}), nil), page.Known(), new(bitset.Block))
				page.Group(new(profile.Work), name, page.Known(), func(v value.Value, _ int) { v.AppendJSON(nil) })
			}
		}
		s.Erase(1)
		change(t, &s, 2, `{"a":7,"b":[],"c":"x"}`)
		if got := s.Pages()[0].Get(2, "a"); got != value.OfNumber(7) {
			t.Errorf("a value that was just set is %+v", got)
		}
	})
}
