package api

import (
	"cmp"
	"context"
	"mime"
	"net/http"
	"time"

	"github.com/splitfold/splitfold/internal/audit"
	"github.com/splitfold/splitfold/internal/readout"
)

func (a *API) results(ctx context.Context, r request) (any, error) {
	daily, err := r.flag("daily")
	if err := cmp.Or(r.only("by", "control", "daily"), err); err != nil {
		return nil, err
	}
	query := r.URL.Query()
	return a.Pipeline.Results(ctx, r.PathValue("name"), readout.Options{By: query.Get("by"), Control: query.Get("control"), Daily: daily})
}

func (a *API) plan(ctx context.Context, r request) (any, error) {
	lift, liftErr := r.number("lift")
	power, powerErr := r.number("power")
	if err := cmp.Or(r.only("lift", "power", "metric", "entry"), liftErr, powerErr); err != nil {
		return nil, err
	}
	query := r.URL.Query()
	return a.Pipeline.Plan(ctx, r.PathValue("name"), readout.PlanOptions{Lift: lift, Power: power, Metric: query.Get("metric"), Entry: query.Get("entry")})
}

func (a *API) units(ctx context.Context, r request) (any, error) {
	if err := r.only("format", "by"); err != nil {
		return nil, err
	}
	name, extension := r.PathValue("name"), cmp.Or(r.URL.Query().Get("format"), "csv")
	format, known := audit.Formats[extension]
	if !known {
		return nil, badRequest("format must be csv or parquet")
	}
	file, err := a.Pipeline.Units(ctx, name, r.URL.Query().Get("by"), format)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer file.Close()
		w.Header().Set("Content-Type", format.MediaType)
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + "." + extension}))
		w.Header()["X-Content-Type-Options"] = noSniff
		r.Header.Del("Range") // Each call makes another file, so none can be resumed.
		http.ServeContent(w, r, "", time.Time{}, file)
	}), err
}
