package cli

import (
	"io"
	"strings"
	"testing"
)

func TestAWrongCallFailsAndSaysHowToMakeIt(t *testing.T) {
	for call, want := range map[string]string{
		"apply":                     "Usage: splitfold apply FILE...",
		"keys revoke":               "Usage: splitfold keys revoke NAME",
		"results e --bye os":        "See: splitfold results --help",
		"warehouse tables":          `unknown command "tables"`,
		"serve --query-memory lots": "must be a size such as",
		"serve --query-cache -1":    "must be a size such as",
	} {
		root := Root()
		root.SetArgs(strings.Fields(call))
		root.SetOut(io.Discard)
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", call, err, want)
		}
	}
}

func TestSizesTakeUnits(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "2147483649": 1<<31 + 1, "512MiB": 512 << 20, "50GB": 50e9, "1.5 KiB": 1536} {
		var got int64
		if err := sizeOf(&got).Set(text); err != nil || got != want {
			t.Errorf("%s is %d, %v; want %d", text, got, err, want)
		}
	}
}
