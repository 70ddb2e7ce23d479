package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/schemas"
)

// This file is OpenFeature's remote evaluation protocol.

// evaluation is one flag's answer. Without a value, the caller uses the default
// in its code. The variant is there even then, since Python's provider needs one.
type evaluation struct {
	Key      string            `json:"key"`
	Value    json.RawMessage   `json:"value,omitempty"`
	Reason   string            `json:"reason"`
	Variant  string            `json:"variant"`
	Metadata map[string]string `json:"metadata"`
}

// evaluations is the answer for all flags.
type evaluations struct {
	Flags []evaluation `json:"flags"`
}

// evaluationError has the protocol's fields beside ours.
func evaluationError(status int, key, code string, cause error) *Error {
	e := classify(cause)
	return &Error{Status: status, Code: e.Code, Message: e.Message, Key: key, ErrorCode: code, ErrorDetails: e.Message}
}

// parseContext reads an evaluation context. Its targetingKey is the user_id,
// unless it equals the context's anonymous_id. The rest are attributes.
func parseContext(key string) func(*serving.Request, []byte) error {
	return func(r *serving.Request, body []byte) error {
		var envelope struct{ Context json.RawMessage }
		_, scanErr := jsonscan.Skip(body, jsonscan.Space(body, 0))
		if err := errors.Join(scanErr, json.Unmarshal(body, &envelope)); err != nil || !utf8.Valid(body) {
			return evaluationError(http.StatusBadRequest, key, "PARSE_ERROR", badRequest("the body must be a JSON object in UTF-8, with a context"))
		}
		err := readContext(r, envelope.Context)
		if err == nil && r.IDs == [2]string{} {
			return evaluationError(http.StatusBadRequest, key, "TARGETING_KEY_MISSING", badRequest("the context needs a targetingKey"))
		}
		if err = errors.Join(err, r.Check()); err != nil {
			return evaluationError(http.StatusBadRequest, key, "INVALID_CONTEXT", badRequest("%v", err))
		}
		return nil
	}
}

func readContext(r *serving.Request, context []byte) (err error) {
	if len(context) == 0 || context[0] == 'n' {
		return nil
	}
	if context[0] != '{' {
		return errors.New("the context must be an object")
	}
	attributes := []byte{'{'}
	for it := jsonscan.Open(context, 0); err == nil && it.Next(); {
		switch name := string(it.Name()); name {
		case "targetingKey":
			err = r.SetID(schemas.UserUnit, name, it.Value)
		case "anonymous_id":
			err = r.SetID(schemas.AnonymousUnit, name, it.Value)
		case "user_signature":
			err = json.Unmarshal(it.Value, &r.Signature)
		default:
			attributes = append(jsonscan.AppendName(attributes, name), it.Value...)
		}
	}
	if r.Attributes = append(attributes, '}'); r.IDs[schemas.UserUnit] == r.IDs[schemas.AnonymousUnit] {
		r.IDs[schemas.UserUnit] = ""
	}
	return err
}

func (a *API) evaluateOne(ctx context.Context, r request) (any, error) {
	key := r.PathValue("key")
	call, err := a.newCall(r, parseContext(key))
	if err != nil {
		return nil, err
	}
	defer call.Release()
	plan, err := a.Serving.Plan()
	if err != nil {
		return nil, err
	}
	call.Expose, call.Experiments = true, []string{key}
	if f := plan.Flag(key); f != nil && !f.Killed {
		for _, e := range f.Experiments {
			call.Experiments = append(call.Experiments, e.Name)
		}
	}
	if err := a.decide(ctx, call); err != nil {
		return nil, err
	}
	if f := call.Plan.Flag(key); f != nil {
		return evaluateFlag(call, f), nil
	}
	for i := range call.Outcomes {
		if call.Outcomes[i].Name == key {
			return evaluateExperiment(&call.Outcomes[i]), nil
		}
	}
	missing := notFound(fmt.Sprintf("no flag or experiment is named %q", key))
	return nil, evaluationError(http.StatusNotFound, key, "FLAG_NOT_FOUND", missing)
}

// evaluateAll enrols the unit, since it is told its variants, but is not an
// exposure: the client has not shown any of them yet.
func (a *API) evaluateAll(ctx context.Context, r request) (any, error) {
	call, err := a.newCall(r, parseContext(""))
	if err != nil {
		return nil, err
	}
	defer call.Release()
	if err := a.decide(ctx, call); err != nil {
		return nil, err
	}
	flags := []evaluation{}
	for i := range call.Outcomes {
		// A client key is public, and may not read the names of the others.
		if call.Outcomes[i].Served() || r.caller.Role != keys.Client {
			flags = append(flags, evaluateExperiment(&call.Outcomes[i]))
		}
	}
	for _, f := range call.Plan.Flags {
		flags = append(flags, evaluateFlag(call, f))
	}
	body, err := json.Marshal(evaluations{flags})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The tag is of the result, since a client sends the same one after its context changes.
		tag := fmt.Sprintf(`"%x"`, xxh3.Hash128(body).Bytes())
		if w.Header().Set("ETag", tag); strings.Contains(r.Header.Get("If-None-Match"), tag) {
			w.WriteHeader(http.StatusNotModified)
		} else {
			writeEncoded(w, http.StatusOK, body)
		}
	}), err
}

func protocolReason(r assign.Reason) string {
	switch r {
	case assign.Assigned:
		return "SPLIT"
	case assign.Forced:
		return "TARGETING_MATCH"
	case assign.Shipped:
		return "STATIC"
	case assign.Unavailable:
		return "UNKNOWN"
	default:
		// Why a unit is out is for the explain call, which takes a read key.
		return "DISABLED"
	}
}

func evaluateExperiment(o *serving.Outcome) evaluation {
	e := evaluation{Key: o.Name, Reason: protocolReason(o.Reason), Metadata: map[string]string{}}
	if o.Served() {
		e.Variant, e.Value = o.VariantName(), jsonscan.AppendQuote(nil, o.VariantName())
	}
	return e
}

func evaluateFlag(call *serving.Call, f *assign.Flag) evaluation {
	setting := call.Resolve(f)
	e := evaluation{Key: f.Name, Value: setting.Value, Variant: string(setting.Source), Metadata: map[string]string{"source": string(setting.Source)}}
	switch setting.Source {
	case assign.FromExperiment:
		e.Reason, e.Variant = protocolReason(setting.Decision.Reason), setting.Experiment.Life.Variants[setting.Decision.Variant]
		e.Metadata["experiment"] = setting.Experiment.Name
	case assign.FromRule:
		e.Reason = "TARGETING_MATCH"
	case assign.FromRollout:
		e.Reason = "SPLIT"
	default:
		// Also when it is killed: some providers drop the value of a DISABLED flag,
		// and the default in their code may be the very thing that was switched off.
		e.Reason = "STATIC"
	}
	return e
}
