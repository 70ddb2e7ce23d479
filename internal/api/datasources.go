package api

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/splitfold/splitfold/internal/datasource"
)

// maxUploadBytes bounds a segment that an import sends.
const maxUploadBytes = 1 << 30

func (a *API) describeDatasource(ctx context.Context, r request) (any, error) {
	return a.Analytics.Imported.Describe(ctx, r.PathValue("name"))
}

// Named is an answer that names one thing.
type Named struct {
	Name string `json:"name"`
}

func (a *API) putSegment(ctx context.Context, r request) (any, error) {
	if err := a.Analytics.CheckImport(r.PathValue("name")); err != nil {
		return nil, err
	}
	name, err := a.Analytics.Imported.Put(ctx, r.PathValue("name"), func(w io.Writer) error {
		_, err := io.Copy(w, http.MaxBytesReader(nil, io.NopCloser(r.paced()), maxUploadBytes))
		return err
	})
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge("a segment may have at most 1 GiB")
	}
	return Named{name}, err
}

func (a *API) commitImport(ctx context.Context, r request) (any, error) {
	var commit datasource.Commit
	if err := errors.Join(a.Analytics.CheckImport(r.PathValue("name")), r.decode(&commit)); err != nil {
		return nil, err
	}
	return a.Analytics.Imported.Commit(ctx, r.PathValue("name"), &commit)
}

func (a *API) deleteDatasource(ctx context.Context, r request) (any, error) {
	return Named{r.PathValue("name")}, a.Analytics.Imported.Delete(ctx, r.PathValue("name"))
}
