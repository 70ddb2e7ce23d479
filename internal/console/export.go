package console

import (
	"context"
	"encoding/csv"
	"io"
	"math"
	"mime"
	"net/http"
	"strconv"

	"github.com/splitfold/splitfold/internal/audit"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/spreadsheet"
	"github.com/splitfold/splitfold/internal/stats"
)

// download answers with a CSV file.
func download(name string, write func(io.Writer)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", audit.Formats["csv"].MediaType)
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + ".csv"}))
		write(w)
	})
}

// sheet answers with rows. Their cells are text, which stays text, or numbers, of which nil and NaN are missing.
func sheet(name string, rows func(add func(cells ...any))) http.Handler {
	return download(name, func(w io.Writer) {
		out := csv.NewWriter(w)
		defer out.Flush()
		rows(func(cells ...any) {
			record := make([]string, len(cells))
			for i, cell := range cells {
				record[i] = cellText(cell)
			}
			_ = out.Write(record) // The visitor has gone.
		})
	})
}

func cellText(cell any) string {
	switch cell := cell.(type) {
	case string:
		return spreadsheet.Text(cell)
	case *string:
		if cell != nil {
			return cellText(*cell)
		}
	case int64:
		return strconv.FormatInt(cell, 10)
	case float64:
		if !math.IsNaN(cell) {
			return strconv.FormatFloat(cell, 'f', -1, 64)
		}
	case *float64:
		if cell != nil {
			return cellText(*cell)
		}
	}
	return ""
}

func (c *Console) resultsFile(ctx context.Context, v *visit) (any, error) {
	r, err := c.Pipeline.Results(ctx, v.PathValue("name"), readout.Options{By: v.FormValue("by"), Control: v.FormValue("control")})
	if err != nil {
		return nil, err
	}
	return sheet(r.Experiment+"-results", func(add func(...any)) {
		add("by", "group", "metric", "role", "variant", "units", "mean", "difference", "lift", "sequential_lift_low", "sequential_lift_high",
			"p_value", "sequential_p_value", "chance_to_win", "verdict")
		addAnalysis(add, "", "", &r.Analysis)
		for _, g := range r.Groups {
			addAnalysis(add, r.By, valueText(g.Value), &g.Analysis)
		}
	}), nil
}

func addAnalysis(add func(...any), by, group string, a *readout.Analysis) {
	pValue := func(t *stats.Test) any {
		if t == nil {
			return nil
		}
		return t.PValue
	}
	for _, m := range a.Metrics {
		for _, v := range m.Variants {
			var low, high, chance any
			var c readout.Comparison
			if v.Comparison != nil {
				c = *v.Comparison
			}
			if c.LiftSequential != nil {
				low, high = c.LiftSequential[0], c.LiftSequential[1]
			}
			if c.Bayesian != nil {
				chance = c.Bayesian.ChanceToWin
			}
			add(by, group, m.Name, m.Role, v.Name, v.Units, v.Mean, c.Difference, c.Lift, low, high, pValue(c.Fixed), pValue(c.Sequential), chance, c.Verdict)
		}
	}
}

func (c *Console) unitsFile(ctx context.Context, v *visit) (any, error) {
	file, err := c.Pipeline.Units(ctx, v.PathValue("name"), v.FormValue("by"), audit.Formats["csv"])
	return download(v.PathValue("name")+"-units", func(w io.Writer) {
		defer file.Close()
		_, _ = io.Copy(w, file) // The visitor has gone.
	}), err
}

func (c *Console) membersFile(ctx context.Context, v *visit) (any, error) {
	shards, err := c.Pipeline.Members(ctx, v.PathValue("name"))
	return sheet(v.PathValue("name"), func(add func(...any)) {
		add("user_id")
		for _, members := range shards {
			for id := range members.All {
				add(id)
			}
		}
	}), err
}
