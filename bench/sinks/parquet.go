package main

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

func (b *bench) inFolder(ctx context.Context) error {
	if _, err := b.drain(ctx, "parquet-in-a-folder"); err != nil {
		return err
	}
	_, err := b.checkFiles(b.core.Warehouse)
	return err
}

// checkFiles counts the rows of a warehouse, and returns its files of events and exposures.
func (b *bench) checkFiles(dir string) (all []string, err error) {
	for _, table := range []string{"events", "exposures"} {
		paths, rows, unread := measure.ParquetRows(filepath.Join(dir, table))
		all, err = append(all, paths...), errors.Join(err, unread, b.wantRows(table, rows))
	}
	return all, err
}

func (b *bench) onS3(ctx context.Context) error {
	s3 := b.s3
	if err := b.warmUp(ctx, "--warehouse", s3.URL("warm-up")); err != nil {
		return err
	}
	took, err := b.drain(ctx, "parquet-on-s3", "--warehouse", s3.URL("warehouse"))
	if err != nil {
		return err
	}
	copies := filepath.Join(b.dir, "copies")
	if err := s3.Download(ctx, "warehouse", copies); err != nil {
		return err
	}
	paths, err := b.checkFiles(copies)
	if err != nil {
		return err
	}
	start := time.Now()
	var uploading errgroup.Group
	uploading.SetLimit(8)
	for _, path := range paths {
		uploading.Go(func() error {
			options := minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true}
			_, err := s3.Client.FPutObject(ctx, harness.S3Bucket, "again"+path, path, options)
			return err
		})
	}
	err = uploading.Wait()
	own := time.Since(start)
	b.print("  uploading the finished files", own, "the sink has %.2f of this rate", own.Seconds()/took.Seconds())
	return err
}
