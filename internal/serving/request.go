package serving

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Limits on one request.
const (
	MaxRequestBytes   = 128 << 10
	maxAttributeBytes = 32 << 10
	maxNames          = 1000
)

// ErrInvalid reports a request that cannot be answered as it stands.
var ErrInvalid = errors.New("invalid request")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Request is one call for assignments.
type Request struct {
	assign.Subject
	// Paths and Experiments each narrow the experiments considered, unless nil.
	Paths, Experiments []string
	Expose             bool
	// NoFlags leaves flags out of the answer.
	NoFlags bool
	Token   string
	// Signature proves the user_id.
	Signature string
}

// Parse reads a request's JSON, whose memory the request then shares.
func (r *Request) Parse(body []byte) error {
	start := jsonscan.Space(body, 0)
	if start == len(body) || body[start] != '{' || !utf8.Valid(body) {
		return invalid("the body must be a JSON object, in UTF-8")
	}
	it := jsonscan.Open(body, start)
	for it.Next() {
		if it.Value[0] == 'n' {
			continue
		}
		if err := r.set(text(it.Key), it.Value); err != nil {
			return invalid("%v", err)
		}
	}
	if it.Err != nil {
		return invalid("%v", it.Err)
	}
	if jsonscan.Space(body, it.Pos()) < len(body) {
		return invalid("there is more after the JSON object")
	}
	return r.Check()
}

// Check refuses a request without a unit, or with too many attributes.
func (r *Request) Check() error {
	if r.IDs == [2]string{} {
		return invalid("a call needs a user_id or an anonymous_id")
	}
	if len(r.Attributes) > maxAttributeBytes {
		return invalid("attributes are larger than %d KiB", maxAttributeBytes>>10)
	}
	return nil
}

func (r *Request) checkChoices(plan *assign.Plan) error {
	for name, variant := range r.Choose {
		e := plan.Experiment(name)
		if e == nil || e.Method != schemas.External {
			return invalid("choose: %q is not an external experiment", name)
		}
		if _, ok := e.Variant(variant); !ok {
			return invalid("choose: experiment %q has no variant %q", name, variant)
		}
	}
	return nil
}

// asksFor fills an empty list with the experiments that are to be considered, in order of name.
func (r *Request) asksFor(list []*assign.Experiment, plan *assign.Plan) []*assign.Experiment {
	if r.Paths == nil {
		list = append(list, plan.Experiments...)
	} else {
		list = plan.On(list, r.Paths)
	}
	if r.Experiments == nil {
		return list
	}
	return slices.DeleteFunc(list, func(e *assign.Experiment) bool { return !slices.Contains(r.Experiments, e.Name) })
}

func text(quoted []byte) string { return value.FromJSON(quoted).Text }

// SetID sets one of the ids from JSON.
func (r *Request) SetID(kind schemas.UnitKind, field string, raw []byte) error {
	id, err := schemas.ParseID(field, raw)
	r.IDs[kind] = string(id)
	return err
}

func (r *Request) set(field string, raw []byte) (err error) {
	switch field {
	case "user_id":
		return r.SetID(schemas.UserUnit, field, raw)
	case "anonymous_id":
		return r.SetID(schemas.AnonymousUnit, field, raw)
	case "paths":
		r.Paths, err = list(field, raw)
	case "experiments":
		r.Experiments, err = list(field, raw)
	case "attributes":
		r.Attributes, err = raw, expect(field, raw, '{', "an object")
	case "expose":
		r.Expose, err = boolean(field, raw)
	case "flags":
		r.NoFlags, err = boolean(field, raw)
		r.NoFlags = !r.NoFlags
	case "token":
		r.Token, err = text(raw), expect(field, raw, '"', "a string")
	case "user_signature":
		r.Signature, err = text(raw), expect(field, raw, '"', "a string")
	case "choose":
		r.Choose, err = choices(raw)
	default:
		err = fmt.Errorf("%.64q is not a field of this call", field)
	}
	return err
}

func expect(field string, raw []byte, first byte, what string) error {
	if raw[0] != first {
		return fmt.Errorf("%s must be %s", field, what)
	}
	return nil
}

func boolean(field string, raw []byte) (bool, error) {
	if raw[0] == 't' {
		return true, nil
	}
	return false, expect(field, raw, 'f', "true or false")
}

func list(field string, raw []byte) ([]string, error) {
	if err := expect(field, raw, '[', "a list of strings"); err != nil {
		return nil, err
	}
	names, it := []string{}, jsonscan.Open(raw, 0)
	for it.Next() {
		if names = append(names, text(it.Value)); it.Value[0] != '"' || len(names) > maxNames {
			return nil, fmt.Errorf("%s must be a list of up to %d strings", field, maxNames)
		}
	}
	return names, nil
}

func choices(raw []byte) (map[string]string, error) {
	if err := expect("choose", raw, '{', "an object of experiments and their variants"); err != nil {
		return nil, err
	}
	chosen := map[string]string{}
	for it := jsonscan.Open(raw, 0); it.Next(); {
		variant, err := schemas.ParseID("a variant in choose", it.Value)
		if err != nil {
			return nil, err
		}
		chosen[text(it.Key)] = string(variant)
	}
	return chosen, nil
}
