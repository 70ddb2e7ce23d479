package form

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/splitfold/splitfold/schemas"
)

// scalar is one input. Blank is not set.
type scalar struct {
	show  func(value any) string
	parse func(text string) (any, error)
}

func (s scalar) Fill(v Values, path string, value any) {
	if v.set(path, ""); value != nil {
		v.set(path, s.show(value))
	}
}

func (s scalar) Read(v Values, path string, was any) (value any, err error) {
	if was != "" && untouched(s, v, path, was) {
		return was, nil
	}
	if text := strings.TrimSpace(v.Get(path)); text != "" {
		if value, err = s.parse(text); err != nil {
			return nil, fault(path, "%v", err)
		}
	}
	return value, nil
}

func plain(value any) string { return fmt.Sprint(value) }

// The codecs of single inputs.
var (
	Text   Codec = scalar{plain, func(text string) (any, error) { return text, nil }}
	Number Codec = scalar{plain, parseNumber}
	Whole  Codec = scalar{plain, parseWhole}
	Check  Codec = scalar{plain, func(text string) (any, error) { return text == "true", nil }}
	// Line is a text that may have had line breaks, in an input that cannot.
	Line Codec = scalar{func(value any) string { return oneLine(plain(value)) }, func(text string) (any, error) { return text, nil }}
	// Words is a list of texts, one on each line.
	Words Codec = scalar{showWords, parseWords}
	// Instant is a time in UTC, as an input of the type datetime-local has it.
	Instant Codec = scalar{showInstant, parseInstant}
	// Config is an object, as YAML.
	Config Codec = scalar{showConfig, parseConfig}
)

var oneLine = strings.NewReplacer("\r", " ", "\n", " ").Replace

func parseNumber(text string) (any, error) {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return nil, errors.New("must be a number, such as 12.5")
	}
	return x, nil
}

var grouped = regexp.MustCompile(`^\d{1,3}(,\d{3})+$`)

func parseWhole(text string) (any, error) {
	if grouped.MatchString(text) {
		text = strings.ReplaceAll(text, ",", "")
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, errors.New("must be a whole number")
	}
	return n, nil
}

func showWords(value any) string {
	elements, _ := value.([]any)
	lines := make([]string, len(elements))
	for i, element := range elements {
		lines[i] = plain(element)
	}
	return strings.Join(lines, "\n")
}

func parseWords(text string) (any, error) {
	var words []any
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			words = append(words, line)
		}
	}
	return words, nil
}

// LocalTime is the layout of an input of the type datetime-local.
const LocalTime = "2006-01-02T15:04"

func showInstant(value any) string {
	return time.UnixMicro(schemas.Instant(plain(value)).Micros(0)).UTC().Format(LocalTime)
}

func parseInstant(text string) (any, error) {
	t, err := time.Parse(LocalTime, text)
	if err != nil {
		return nil, errors.New("must be a date and a time")
	}
	return string(schemas.InstantOf(t)), nil
}

var plainWord = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// word writes a value as YAML on one line, without quotes where it needs none.
func word(value any) string {
	var read any
	if text, ok := value.(string); ok && plainWord.MatchString(text) && yaml.Unmarshal([]byte(text), &read) == nil && read == text {
		return text
	}
	return compact(value)
}

func compact(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It came from JSON.
	return strings.TrimSpace(out.String())
}

func showConfig(value any) string {
	members, _ := value.(map[string]any)
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(members)) {
		lines = append(lines, word(key)+": "+word(members[key]))
	}
	return strings.Join(lines, "\n")
}

func parseConfig(text string) (any, error) {
	var config schemas.Config
	err := yaml.Unmarshal([]byte(text), &config)
	if _, failed := json.Marshal(config); err != nil || failed != nil {
		return nil, errors.New("must be lines such as color: green, or a JSON object")
	}
	return config, nil
}

// Setting is the value of a flag, whose type is in the input of that name.
type Setting struct{ Type string }

// Fill implements Codec.
func (Setting) Fill(v Values, path string, value any) {
	if text, ok := value.(string); ok || value == nil {
		v.set(path, text)
	} else {
		v.set(path, compact(value))
	}
}

// Read implements Codec.
func (s Setting) Read(v Values, path string, was any) (any, error) {
	text := v.Get(path)
	if old, ok := was.(string); v.Get(s.Type) == "string" {
		if ok && untouched(s, v, path, was) {
			text = old
		}
		return text, nil
	}
	value, err := Decode([]byte(text))
	if err != nil || value == nil {
		examples := map[string]string{"boolean": "true or false", "integer": "a whole number", "number": "a number"}
		if example := examples[v.Get(s.Type)]; example != "" {
			return nil, fault(path, "must be %s", example)
		}
		return nil, fault(path, `must be a JSON object, such as {"size": 2}`)
	}
	return value, nil
}

// Decode reads JSON, and keeps the digits of its numbers.
func Decode(text []byte) (value any, err error) {
	if !json.Valid(text) {
		return nil, errors.New("it is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return value, decoder.Decode(&value)
}
