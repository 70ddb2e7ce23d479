package schemas

import (
	"fmt"
	"strings"
	"testing"
)

func TestLimitsOnProperties(t *testing.T) {
	members := func(n int) string {
		names := make([]string, n)
		for i := range names {
			names[i] = fmt.Sprintf(`"p%d":1`, i)
		}
		return strings.Join(names, ",")
	}
	text := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	for _, c := range []struct{ properties, fault string }{
		{members(MaxProperties), ""},
		{members(MaxProperties + 1), "more than 2000 members"},
		{`"a":1,"b":{` + members(MaxProperties) + `}`, "more than 2000 members"},
		{text(MaxTextBytes) + ":1", ""},
		{text(MaxTextBytes+1) + ":1", "name is longer than 1024"},
		{`"a":{` + text(MaxTextBytes-1) + ":1}", "name is longer than 1024"},
		{`"note":` + text(MaxPropertyBytes-2), ""},
		{`"note":` + text(MaxPropertyBytes-1), `"note" is larger than 64 KiB`},
	} {
		var reader Reader
		reader.Reset(Event, []byte(`{"user_id":"u","event":"e","properties":{`+c.properties+`}}`), Clock{})
		if !reader.Next() || (reader.Err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(reader.Err), c.fault) {
			t.Errorf("%.40s: got %v, want %q", c.properties, reader.Err, c.fault)
		}
	}
}
