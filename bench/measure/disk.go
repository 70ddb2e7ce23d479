package measure

import (
	"io/fs"
	"path/filepath"

	"github.com/apache/arrow/go/v17/parquet/file"
)

// Disk returns the bytes of the files under a folder, which may be changing.
func Disk(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

// ParquetRows returns the files in the folders of a table's dates, and how many rows they have.
func ParquetRows(table string) (paths []string, rows int64, _ error) {
	paths, _ = filepath.Glob(filepath.Join(table, "*", "*.parquet")) // The pattern is valid.
	for _, path := range paths {
		reader, err := file.OpenParquetFile(path, false)
		if err != nil {
			return nil, 0, err
		}
		rows += reader.NumRows()
		_ = reader.Close()
	}
	return paths, rows, nil
}
