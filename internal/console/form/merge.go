package form

import (
	"maps"
	"reflect"
	"slices"
)

// Merge joins two edits of one definition, field by field. Where both changed a field
// differently it takes mine, and names the field.
func Merge(base, mine, theirs map[string]any) (merged map[string]any, clashes []string) {
	merged, fields := maps.Clone(theirs), maps.Clone(mine)
	maps.Copy(fields, base)
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if reflect.DeepEqual(mine[field], base[field]) {
			continue
		}
		if !reflect.DeepEqual(theirs[field], base[field]) && !reflect.DeepEqual(theirs[field], mine[field]) {
			clashes = append(clashes, field)
		}
		if delete(merged, field); mine[field] != nil {
			merged[field] = mine[field]
		}
	}
	return merged, clashes
}
