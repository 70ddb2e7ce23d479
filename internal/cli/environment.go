package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// fillFlags sets the flags that were not given from the environment, and then
// from the file that --config names.
func fillFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "SPLITFOLD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if text := os.Getenv(variable); text != "" && !flag.Changed {
			if failed := flags.Set(flag.Name, text); failed != nil {
				err = cmp.Or(err, fmt.Errorf("%s: %w", variable, failed))
			}
		}
	})
	path := flags.Lookup("config").Value.String()
	if err != nil || path == "" {
		return err
	}
	if err := fillFromFile(flags, path); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func fillFromFile(flags *pflag.FlagSet, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var settings map[string]yaml.Node
	if err := yaml.Unmarshal(text, &settings); err != nil {
		return err
	}
	for name, setting := range settings {
		flag := flags.Lookup(strings.ReplaceAll(name, "_", "-"))
		if flag == nil {
			return fmt.Errorf("%q is not a flag of serve", name)
		}
		if flag.Changed || setting.ShortTag() == "!!null" {
			continue
		}
		// The text counts as written: YAML would take a password of digits for a number.
		texts := []string{setting.Value}
		if setting.Kind == yaml.SequenceNode {
			err = setting.Decode(&texts)
		} else if setting.Decode(&texts[0]) != nil {
			err = errors.New("must be a value or a list of values")
		}
		if len(texts) == 0 {
			texts = []string{""}
		}
		for _, text := range texts {
			err = cmp.Or(err, flags.Set(flag.Name, text))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
