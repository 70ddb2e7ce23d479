package bucket_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/splitfold/splitfold/internal/bucket"
)

func TestParseS3(t *testing.T) {
	for _, name := range []string{"AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
	t.Setenv("AWS_REGION", "here")
	for location, want := range map[string]string{
		"s3://data": "s3://data here 127.0.0.1:1",
		"s3://data//a/b/?region=there&endpoint=https://127.0.0.1:2/": "s3://data/a/b there 127.0.0.1:2",
	} {
		if l, err := bucket.ParseS3(location); err != nil || l.String()+" "+l.Region+" "+l.Endpoint.Host != want {
			t.Errorf("%s: %+v, %v", location, l, err)
		}
	}
	for _, location := range []string{
		"s3://", "s3://id:hunter2@data", "s3://id:hunter2/x@data", "s3://data:9000/a", "s3://data?secret=hunter2", "s3://data?endpoint=127.0.0.1:1",
		"s3://data?endpoint=http://id:hunter2@127.0.0.1:1", "s3://data?endpoint=http://127.0.0.1:1/data", "s3://data?region=a;endpoint=b",
	} {
		if _, err := bucket.ParseS3(location); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", location, err)
		}
	}
}

// Some stores take a condition and ignore it.
func TestAStoreThatIgnoresAConditionIsRefused(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	for _, honoursAbsent := range []bool{false, true} {
		var keys sync.Map
		fake := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"1"`)
			if _, taken := keys.Swap(r.URL.Path, nil); taken && honoursAbsent && r.Header.Get("If-None-Match") == "*" {
				w.WriteHeader(http.StatusPreconditionFailed)
			}
		}))
		defer fake.Close()
		location := "s3://data/a?region=here&endpoint=" + fake.URL
		b, bucketErr := bucket.Open(location, t.TempDir())
		s, storeErr := bucket.OpenStore(location, t.TempDir())
		if err := errors.Join(bucketErr, storeErr); err != nil {
			t.Fatal(err)
		}
		if err := bucket.Check(t.Context(), b); (honoursAbsent && err != nil) || (!honoursAbsent && !errors.Is(err, bucket.ErrUnconditional)) {
			t.Errorf("the bucket that honours If-None-Match (%v): %v", honoursAbsent, err)
		}
		for _, err := range []error{bucket.CheckStore(t.Context(), s), bucket.RaceStore(t.Context(), s)} {
			if !errors.Is(err, bucket.ErrUnconditional) {
				t.Errorf("the store that ignores If-Match: %v", err)
			}
		}
	}
}
