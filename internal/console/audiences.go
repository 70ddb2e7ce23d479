package console

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/schemas"
)

func (c *Console) audiences(ctx context.Context, v *visit) (any, error) {
	names, err := c.Pipeline.AudienceNames(ctx)
	if err != nil {
		return nil, err
	}
	defined, some := c.catalog().Audiences, len(names) > 0
	names, paging := paginate(v, slices.DeleteFunc(names, func(name string) bool {
		return !overview.Matches(v.FormValue("q"), name, cmp.Or(defined[name], new(schemas.Audience)).Description)
	}))
	rows, err := c.Pipeline.DescribeAudiences(ctx, names)
	return c.listPage(audienceKind, map[string]any{"Rows": rows, "Paging": paging, "Any": some}), err
}

func (c *Console) audience(ctx context.Context, v *visit) (any, error) {
	a, err := c.Pipeline.Audience(ctx, v.PathValue("name"))
	if err != nil {
		return nil, err
	}
	current, by := c.catalog(), v.FormValue("by")
	size, err := c.Pipeline.Size(ctx, pipeline.InAudience(a.Name), schemas.UserUnit)
	if err != nil {
		return nil, err
	}
	of := map[string]any{
		"Audience": a, "Size": size, "By": by, "Attributes": first(c.attributes(ctx, v), maxSuggestions),
		"Uploadable": current.Uploadable(a.Name, "~") == nil, // That upload sorts after all others.
	}
	if by != "" {
		if result, err := c.Pipeline.Reach(ctx, reach.Query{Where: pipeline.InAudience(a.Name), By: by}); err != nil {
			of["Error"] = err.Error()
		} else {
			of["Groups"] = first(result.Groups, pageSize)
		}
	}
	return c.definitionPage(v, audienceKind, current, of)
}

const (
	maxUploadBytes = 1 << 30
	// partIDs is how many ids go to the shards at a time.
	partIDs = 50_000
)

// upload is a list on its way, and then its report.
type upload struct {
	Name, IDType, Column, Pasted string
	Error                        string

	IDs, Matched int
	Bad          *importer.Report
	Audience     *pipeline.Audience

	part pipeline.Upload
}

func (u *upload) page(status int) *page {
	return &page{Template: "upload", Title: "Upload an audience", Section: "audiences", Status: status, Data: u}
}

func (c *Console) uploadForm(_ context.Context, v *visit) (any, error) {
	return (&upload{Name: v.FormValue("name"), Column: "user_id"}).page(http.StatusOK), nil
}

func (c *Console) upload(ctx context.Context, v *visit) (any, error) {
	if v.ContentLength > maxUploadBytes {
		return nil, refusal(http.StatusRequestEntityTooLarge, "the file is larger than 1 GiB; send it with splitfold import")
	}
	v.Body = http.MaxBytesReader(nil, v.Body, maxUploadBytes)
	if err := v.ParseMultipartForm(maxFormBytes); err != nil {
		return nil, refusal(http.StatusBadRequest, "the form cannot be read: "+err.Error())
	}
	defer v.MultipartForm.RemoveAll() //nolint:errcheck // The files are temporary.
	value := func(name string) string { return strings.TrimSpace(v.PostFormValue(name)) }
	u := &upload{Name: value("name"), IDType: value("id_type"), Column: value("column"), Pasted: value("ids")}
	u.part = pipeline.Upload{IDType: u.IDType, IDs: []pipeline.ID{}, More: true}
	send := func() error {
		sent, err := c.Pipeline.Upload(ctx, v.caller.Name, u.Name, u.part)
		if err == nil {
			u.IDs, u.Matched, u.Audience = u.IDs+sent.IDs, u.Matched+sent.Matched, sent.Audience
			u.part.Upload, u.part.IDs = sent.Upload, u.part.IDs[:0]
		}
		return err
	}
	err := u.read(ctx, v, func(id string) error {
		if u.part.IDs = append(u.part.IDs, pipeline.ID(id)); len(u.part.IDs) < partIDs {
			return nil
		}
		return send()
	})
	if err == nil {
		err = send()
	}
	if err == nil && u.Matched == 0 {
		err = fmt.Errorf("none of the %s led to a user", plural(u.IDs, "id"))
	}
	if err != nil {
		u.Error = sentence(err.Error()) + " The audience was left as it was."
		return u.page(http.StatusBadRequest), nil
	}
	u.part.More = false
	return u.page(http.StatusOK), send()
}

// read visits the ids of the file, or without one those that were pasted.
func (u *upload) read(ctx context.Context, v *visit, visit func(id string) error) error {
	file, header, err := v.FormFile("file")
	switch {
	case err != nil && u.Pasted == "":
		return errors.New("choose a file, or paste some ids")
	case err != nil:
		return eachLine(strings.NewReader(u.Pasted), visit)
	}
	defer file.Close()
	if u.Pasted != "" {
		return errors.New("choose a file or paste ids, but not both")
	} else if u.Column == "" {
		return eachLine(file, visit)
	}
	u.Bad, err = importer.ReadUnits(ctx, importer.File{Name: header.Filename, Bytes: file, Size: header.Size}, importer.Options{User: u.Column},
		func([2]string) {}, func(unit *importer.Unit) error { return visit(strings.Clone(unit.IDs[schemas.UserUnit])) })
	if err != nil {
		err = errors.New(strings.ReplaceAll(err.Error(), "--user: ", ""))
	}
	return err
}

func eachLine(text io.Reader, visit func(id string) error) error {
	lines := bufio.NewScanner(text)
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		id, err := schemas.ParseID("the id", encode(line))
		if strings.ContainsAny(line, ",;\t\x00") || strings.ToValidUTF8(line, "") != line {
			err = errors.New("it is not one id; for a table, name the column that holds the ids")
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if line == "" {
			continue
		}
		if err := visit(string(id)); err != nil {
			return err
		}
	}
	return lines.Err()
}
