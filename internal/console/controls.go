package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/render"
)

type option struct {
	Value, Label string
	Chosen       bool
}

// options makes those of a select from values and labels in turn. A value such as
// "/random", which no name can be, is a default. A definition may leave it out or spell it.
func options(chosen string, choices []any) (all []option) {
	for choice := range slices.Chunk(choices, 2) {
		value := fmt.Sprint(choice[0])
		if spelled, isDefault := strings.CutPrefix(value, "/"); isDefault {
			if value = ""; chosen == spelled {
				value = spelled
			}
		}
		all = append(all, option{value, fmt.Sprint(choice[1]), value == chosen})
	}
	return all
}

// choose offers some names, or none of them.
func choose(names []string) []any {
	choices := []any{"", "Choose…"}
	for _, name := range names {
		choices = append(choices, name, name)
	}
	return choices
}

// curl writes a call for a shell. Without a key, it takes one from a variable.
func curl(origin, key, path, body string) string {
	return fmt.Sprintf("curl %s \\\n  -H \"Authorization: Bearer %s\" \\\n  -d %s", render.ShellWord(origin+path), cmp.Or(key, "$SPLITFOLD_KEY"), render.ShellWord(body))
}
