package api

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// only refuses other parameters, and those given twice. A misspelt one would
// otherwise get the answer to another question.
func (r request) only(names ...string) error {
	for name, values := range r.URL.Query() {
		if !slices.Contains(names, name) {
			return badRequest("there is no parameter %q; this route takes %s", name, strings.Join(names, ", "))
		} else if len(values) > 1 {
			return badRequest("%s may be given only once", name)
		}
	}
	return nil
}

// number returns zero for a parameter that is not given.
func (r request) number(name string) (float64, error) {
	x, err := strconv.ParseFloat(cmp.Or(r.URL.Query().Get(name), "0"), 64)
	if err != nil {
		return 0, badRequest("%s must be a number", name)
	}
	return x, nil
}

// flag reads a boolean parameter of the query. A bare name is true.
func (r request) flag(name string) (bool, error) {
	query := r.URL.Query()
	if query.Get(name) == "" {
		return query.Has(name), nil
	}
	value, err := strconv.ParseBool(query.Get(name))
	if err != nil {
		return false, badRequest("%s must be true or false", name)
	}
	return value, nil
}
