package render

import (
	"io"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
)

// Keys writes a list of keys.
func Keys(out io.Writer, keys []catalog.ListedKey) {
	deed := func(at time.Time, by string) string {
		if at.IsZero() {
			return ""
		}
		return at.Format(time.RFC3339) + " by " + Text(by)
	}
	rows := [][]string{{"KEY", "ROLE", "RATE", "CREATED", "REVOKED"}}
	for _, key := range keys {
		rate := "-"
		if key.Rate > 0 {
			rate = Count(key.Rate) + "/s"
		}
		rows = append(rows, []string{Text(key.Name), key.Role, rate, deed(key.Created, key.CreatedBy), deed(key.Revoked, key.RevokedBy)})
	}
	table(out, "", rows)
}
