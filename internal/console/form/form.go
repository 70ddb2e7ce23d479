// Package form turns a definition, as decoded JSON, into the values of an HTML form and
// back. An input is named by its path, such as variants.0.weight. What a form has no
// input for, and what its user left alone, comes back exactly as it was.
package form

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"
)

// MaxRows bounds one list.
const MaxRows = 250

// Values holds the inputs by path. A list has its length under PATH.#.
type Values url.Values

// lineBreaks are those that a browser does not tell apart.
var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Get returns the last value of an input, since a checkbox follows a hidden default.
func (v Values) Get(path string) string {
	if len(v[path]) == 0 {
		return ""
	}
	return lineBreaks.Replace(v[path][len(v[path])-1])
}

func (v Values) set(path, text string) { v[path] = []string{text} }

// Rows returns the paths of a list's rows.
func (v Values) Rows(path string) (rows []string) {
	length, _ := strconv.Atoi(v.Get(path + ".#")) // Anything else is none.
	for i := range min(length, MaxRows) {
		rows = append(rows, join(path, strconv.Itoa(i)))
	}
	return rows
}

// Add appends a blank row to a list, and returns its path.
func (v Values) Add(path string) string {
	length := min(len(v.Rows(path)), MaxRows-1)
	v.set(path+".#", strconv.Itoa(length+1))
	return join(path, strconv.Itoa(length))
}

// Remove takes out a row, and moves up those after it. It returns the path of the list.
func (v Values) Remove(row string) (list string) {
	list = row[:max(0, strings.LastIndex(row, "."))]
	was, kept := maps.Clone(v), 0
	maps.DeleteFunc(v, func(path string, _ []string) bool { return strings.HasPrefix(path, list+".") && path != list+".match" })
	for _, old := range was.Rows(list) {
		if old == row {
			continue
		}
		for path, values := range was {
			if rest, ok := strings.CutPrefix(path, old); ok && (rest == "" || rest[0] == '.') {
				v[join(list, strconv.Itoa(kept))+rest] = values
			}
		}
		kept++
	}
	v.set(list+".#", strconv.Itoa(kept))
	return list
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

// Error is a fault of one input.
type Error struct{ Path, Message string }

func (e *Error) Error() string { return e.Path + ": " + e.Message }

func fault(path, format string, args ...any) error { return &Error{path, fmt.Sprintf(format, args...)} }

// Codec is how one value is shown as inputs.
type Codec interface {
	// Fill sets the inputs under a path.
	Fill(v Values, path string, value any)
	// Read returns nil for a value that is not set. was is the value that was filled in.
	// After a fault it still returns what it could read.
	Read(v Values, path string, was any) (any, error)
}

// untouched reports whether the inputs are those that a value fills in.
func untouched(c Codec, v Values, path string, was any) bool {
	filled := Values{}
	c.Fill(filled, path, was)
	for path := range filled {
		if filled.Get(path) != v.Get(path) {
			return false
		}
	}
	return true
}

// Field is a member of an Object.
type Field struct {
	Name  string
	Codec Codec
	// When, if set, says whether the field applies. If not, it is left out.
	When func(Values) bool
}

// Object is the codec of a JSON object.
type Object []Field

// Fill implements Codec.
func (o Object) Fill(v Values, path string, value any) {
	members, _ := value.(map[string]any)
	for _, f := range o {
		f.Codec.Fill(v, join(path, f.Name), members[f.Name])
	}
}

// Read implements Codec.
func (o Object) Read(v Values, path string, was any) (_ any, err error) {
	before, _ := was.(map[string]any)
	members := map[string]any{}
	maps.Copy(members, before)
	for _, f := range o {
		if delete(members, f.Name); f.When != nil && !f.When(v) {
			continue
		}
		value, failed := f.Codec.Read(v, join(path, f.Name), before[f.Name])
		if err = cmp.Or(err, failed); value != nil {
			members[f.Name] = value
		}
	}
	if len(members) == 0 {
		return nil, err
	}
	return members, err
}

// Applies reports whether a field of the object is to be shown.
func (o Object) Applies(v Values, name string) bool {
	for _, f := range o {
		if f.Name == name && f.When != nil {
			return f.When(v)
		}
	}
	return true
}

// Each is the codec of a list, with a row for each element. Blank rows are dropped.
type Each struct{ Of Codec }

// Fill implements Codec.
func (e Each) Fill(v Values, path string, value any) {
	elements, _ := value.([]any)
	v.set(path+".#", strconv.Itoa(min(len(elements), MaxRows)))
	for i, row := range v.Rows(path) {
		e.Of.Fill(v, row, elements[i])
	}
}

// Read implements Codec.
func (e Each) Read(v Values, path string, was any) (_ any, err error) {
	before, _ := was.([]any)
	var elements []any
	for i, row := range v.Rows(path) {
		var old any
		if i < len(before) {
			old = before[i]
		}
		element, failed := e.Of.Read(v, row, old)
		if err = cmp.Or(err, failed); element != nil {
			elements = append(elements, element)
		}
	}
	if elements = append(elements, before[min(len(before), MaxRows):]...); elements == nil {
		return nil, err
	}
	return elements, err
}
