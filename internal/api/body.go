package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/pool"
)

// MaxBodyBytes bounds a body, after it is unpacked.
const MaxBodyBytes = 16 << 20

const (
	// smallBody is the most that is read with one allocation, outside the budget.
	smallBody = 4 << 10
	// firstRoom is what a larger body starts in. It gets more only as it arrives,
	// since stating a length is free.
	firstRoom = 8 << 10
	// unpackerBytes is about the size of a gzip.Reader.
	unpackerBytes = 48 << 10
	// Bodies may fill the budget up to a share of it. The rest is for their records.
	// Client keys are public, so they cannot take the room of back ends.
	// Nor can bodies that have shown no key yet take the room of client keys.
	trustedShare, publicShare, keylessShare = 0.5, 0.25, 0.125
)

func bodyTooLarge(limit int64) error {
	if limit == MaxBodyBytes {
		return tooLarge(fmt.Sprintf("the body is larger than %d MiB unpacked; send it in parts", limit>>20))
	}
	return tooLarge(fmt.Sprintf("the body is larger than %d KiB unpacked", limit>>10))
}

func unreadBody(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errSlowBody
	}
	return badRequest("reading the body: %v", err)
}

var (
	// The capacity of each of the rooms is a power of two.
	rooms     pool.Of[byte]
	unpackers = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

func recycle(room []byte) {
	if cap(room) >= firstRoom {
		rooms.Put(room)
	}
}

// body returns the request's body, unpacked.
func (r request) body() ([]byte, error) { return r.bodyUpTo(MaxBodyBytes) }

// bodyUpTo takes a limit that is a power of two.
func (r request) bodyUpTo(limit int64) ([]byte, error) {
	if r.early != nil {
		return r.early, nil
	} else if r.ContentLength > limit {
		return nil, bodyTooLarge(limit)
	}
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		if r.ContentLength < 0 || r.ContentLength > smallBody {
			return r.gather(r.paced(), r.ContentLength, limit)
		}
		body := make([]byte, r.ContentLength)
		if _, err := io.ReadFull(r.Body, body); err != nil {
			return nil, unreadBody(err)
		}
		return body, nil
	case "gzip", "x-gzip":
		if err := r.reserve(unpackerBytes); err != nil {
			return nil, err
		}
		unpacked := unpackers.Get().(*gzip.Reader)
		defer unpackers.Put(unpacked)
		if err := unpacked.Reset(io.LimitReader(r.paced(), limit)); errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, errSlowBody
		} else if err != nil {
			return nil, badRequest("the body is not gzip, as Content-Encoding says: %v", err)
		}
		return r.gather(unpacked, -1, limit)
	default:
		return nil, &Error{Status: http.StatusUnsupportedMediaType, Code: "unsupported_encoding", Message: "Content-Encoding may only be gzip"}
	}
}

func (r request) trusted() bool { return r.caller.May(keys.Server, keys.Read) }

func (r request) reserve(bytes int64) error {
	if r.trusted() {
		return r.claim.Await(r.Context(), bytes, trustedShare)
	} else if r.caller.Role == "" {
		return r.claim.Await(r.Context(), bytes, keylessShare)
	}
	return r.claim.Await(r.Context(), bytes, publicShare)
}

// gather reads a source to its end, within the budget. length is negative if it is unknown.
func (r request) gather(source io.Reader, length, limit int64) (body []byte, err error) {
	// Long strides copy less, and leave fewer bodies half read when memory is short.
	stride, most := int64(2), limit
	if length >= 0 {
		if most = 1 << bits.Len64(uint64(length-1)); r.trusted() {
			stride = 16
		}
	}
	for int64(len(body)) != length && err == nil {
		var n int
		switch size := int64(cap(body)); {
		case len(body) < cap(body):
			n, err = source.Read(body[len(body):size])
			body = body[:len(body)+n]
		case size == limit:
			if _, err = io.ReadFull(source, make([]byte, 1)); err == nil {
				return nil, bodyTooLarge(limit)
			}
		default:
			next := min(max(firstRoom, stride*size), most)
			if err = r.reserve(next - size); err == nil {
				old := body
				body = append(rooms.Get(int(next))[:0], old...)
				recycle(old)
			}
		}
	}
	switch {
	case err == nil || err == io.EOF: //nolint:errorlint // A reader ends with just this error.
		return body, nil
	case !errors.Is(err, budget.ErrSpent):
		err = unreadBody(err)
	}
	recycle(body)
	return nil, err
}

// decode reads a JSON body that has no unknown field.
func (r request) decode(into any) error {
	body, err := r.body()
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return badRequest("reading the body: %v", err)
	}
	return nil
}
