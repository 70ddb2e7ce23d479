package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// attempts is how often a request is sent before its failure is reported.
const attempts = 5

// S3Location is what an s3:// URL says.
type S3Location struct {
	Bucket, Prefix, Region string
	// Endpoint is nil for Amazon's own.
	Endpoint *url.URL
}

func isS3(location string) bool { return strings.HasPrefix(location, "s3://") }

// ParseS3 reads s3://BUCKET/PREFIX?endpoint=URL&region=NAME. AWS's usual
// variables stand in for the parameters. It returns nil for any other scheme.
func ParseS3(location string) (*S3Location, error) {
	if !isS3(location) {
		return nil, nil //nolint:nilnil // It may be a folder.
	}
	u, err := url.Parse(location)
	if err != nil || u.User != nil || s3utils.CheckValidBucketName(u.Host) != nil || strings.Contains(u.Host, ":") {
		// The URL is not repeated, since it may hold a secret.
		return nil, errors.New("an S3 URL is s3://BUCKET/PREFIX, with ?endpoint=URL for a store other than Amazon's; " +
			"credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the parameters of the S3 URL: %w", err)
	}
	for name := range query {
		if name != "endpoint" && name != "region" {
			return nil, fmt.Errorf("an S3 URL takes the parameters endpoint and region, not %q", name)
		}
	}
	l := &S3Location{
		Bucket: u.Host, Prefix: strings.Trim(path.Clean("/"+u.Path), "/"),
		Region: cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	}
	if endpoint := cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		e, err := url.Parse(endpoint)
		if err != nil || (e.Scheme != "http" && e.Scheme != "https") || e.Host == "" || e.User != nil || strings.Trim(e.Path, "/") != "" {
			return nil, errors.New("the S3 endpoint must be a scheme and a host, such as https://s3.example.com:9000")
		}
		l.Endpoint = e
	}
	return l, nil
}

// String returns the URL without its parameters.
func (l *S3Location) String() string { return "s3://" + path.Join(l.Bucket, l.Prefix) }

// s3 is a Store under a prefix of an S3 bucket. A version is an ETag.
type s3 struct {
	*S3Location
	client *minio.Client
	drafts string
}

// openS3 empties the folder for drafts, and sends no request.
func openS3(location, drafts string) (*s3, error) {
	l, err := ParseS3(location)
	if err != nil {
		return nil, err
	}
	host, secure := "s3.amazonaws.com", true
	providers := []credentials.Provider{new(credentials.EnvAWS), new(credentials.FileAWSCredentials)}
	if l.Endpoint != nil {
		host, secure = l.Endpoint.Host, l.Endpoint.Scheme == "https"
	} else {
		providers = append(providers, new(credentials.IAM)) // The machine's role is shown to Amazon alone.
	}
	client, err := minio.New(host, &minio.Options{
		Creds: credentials.NewChainCredentials(providers), Secure: secure, Region: l.Region, MaxRetries: attempts,
	})
	if err != nil {
		return nil, err
	}
	return &s3{S3Location: l, client: client, drafts: drafts}, cmp.Or(os.RemoveAll(drafts), os.MkdirAll(drafts, 0o700))
}

func (s *s3) object(key string) string { return path.Join(s.Prefix, key) }

func (s *s3) failure(doing, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s/%s: %w", doing, s, key, err)
}

func (s *s3) Drafts() string { return s.drafts }

func (s *s3) Swap(ctx context.Context, key, draft string, old Version) (Version, error) {
	options := minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true, DisableContentSha256: true}
	if old == Absent {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(string(old))
	}
	for attempt := 1; ; attempt++ {
		info, err := s.client.FPutObject(ctx, s.Bucket, s.object(key), draft, options)
		switch refusal := minio.ToErrorResponse(err); {
		case refusal.StatusCode == http.StatusConflict && attempt < attempts:
			// Another write was under way, and may yet have failed.
			time.Sleep(time.Duration(attempt) * 20 * time.Millisecond)
			continue
		case refusal.StatusCode == http.StatusPreconditionFailed, refusal.Code == minio.NoSuchKey:
			err = ErrChanged
		}
		return Version(info.ETag), s.failure("writing", key, err)
	}
}

// download returns a new file among the drafts, with an object's content.
func (s *s3) download(ctx context.Context, key string) (*os.File, Version, error) {
	body, info, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.Bucket, s.object(key), minio.GetObjectOptions{})
	if err != nil {
		if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
			err = fs.ErrNotExist
		}
		return nil, Absent, s.failure("reading", key, err)
	}
	defer body.Close()
	file, err := os.CreateTemp(s.drafts, "")
	if err != nil {
		return nil, Absent, err
	}
	if _, err = io.Copy(file, body); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, Absent, errors.Join(s.failure("reading", key, err), file.Close(), os.Remove(file.Name()))
	}
	return file, Version(info.ETag), nil
}

func (s *s3) Get(ctx context.Context, key string) (*os.File, Version, error) {
	file, version, err := s.download(ctx, key)
	if err == nil {
		_ = os.Remove(file.Name()) // The next start clears what stays.
	}
	return file, version, err
}

func (s *s3) Stat(ctx context.Context, key string) (Version, int64, error) {
	info, err := s.client.StatObject(ctx, s.Bucket, s.object(key), minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return Absent, 0, nil
	}
	return Version(info.ETag), info.Size, s.failure("reading", key, err)
}

func (s *s3) Walk(ctx context.Context, folder string) ([]string, error) {
	var names []string
	prefix := strings.TrimPrefix(s.object(folder)+"/", "/")
	for object := range s.client.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, s.failure("listing", folder, object.Err)
		}
		if !strings.HasSuffix(object.Key, "/") {
			names = append(names, strings.TrimPrefix(object.Key, prefix))
		}
	}
	slices.Sort(names)
	// The client ends a list without a word when it is cancelled.
	return names, s.failure("listing", folder, ctx.Err())
}

func (s *s3) Delete(ctx context.Context, key string) error {
	return s.failure("deleting", key, s.client.RemoveObject(ctx, s.Bucket, s.object(key), minio.RemoveObjectOptions{}))
}
