package peers

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/splitfold/splitfold/topics"
)

// A frame is its kind, its length in four bytes, and CBOR. The side that answers
// ends with an endFrame, which holds its error or null.
const (
	valueFrame = iota
	endFrame
)

// Options that are constant cannot fail. These carry Go values over as they are.
var (
	encoding, _ = cbor.EncOptions{OmitEmpty: cbor.OmitEmptyGoValue, Time: cbor.TimeRFC3339Nano}.UserBufferEncMode()
	decoding, _ = cbor.DecOptions{
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, MaxNestedLevels: 1024, UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode()
)

// Stream is one side of a call. It serves one goroutine at a time.
type Stream struct {
	node  *Node
	in    io.Reader
	out   io.Writer
	flush func() error

	// These are the caller's.
	contact string
	hangUp  func()
	sending io.Closer
}

// fault is an error on its way. Cause is the text of the one that it wraps.
type fault struct{ Message, Cause string }

func (n *Node) faultOf(err error) *fault {
	if err == nil {
		return nil
	}
	f := &fault{Message: err.Error()}
	if i := slices.IndexFunc(n.causes, func(cause error) bool { return errors.Is(err, cause) }); i >= 0 {
		f.Cause = n.causes[i].Error()
	}
	return f
}

// remoteError is a fault that has arrived.
type remoteError struct {
	message string
	cause   error
}

func (e *remoteError) Error() string { return e.message }
func (e *remoteError) Unwrap() error { return e.cause }

func (n *Node) errorOf(f *fault) error {
	e := &remoteError{message: f.Message}
	if i := slices.IndexFunc(n.causes, func(cause error) bool { return cause.Error() == f.Cause }); i >= 0 {
		e.cause = n.causes[i]
	}
	return e
}

// unreachableError is a call that broke off. It counts as topics.ErrAway.
type unreachableError struct {
	contact string
	err     error
}

func (e *unreachableError) Error() string {
	return fmt.Sprintf("the process at %s does not answer: %v", URLOf(e.contact), e.err)
}
func (*unreachableError) Unwrap() error { return topics.ErrAway }

func frame(kind byte, v any) ([]byte, error) {
	buffer := bytes.NewBuffer(append(make([]byte, 0, 512), kind, 0, 0, 0, 0))
	if err := encoding.MarshalToBuffer(v, buffer); err != nil {
		return nil, err
	} else if buffer.Len() > math.MaxInt32 {
		return nil, errors.New("a message between processes is over 2 GiB; narrow the query")
	}
	binary.LittleEndian.PutUint32(buffer.Bytes()[1:], uint32(buffer.Len()-5))
	return buffer.Bytes(), nil
}

func (s *Stream) write(kind byte, v any) error {
	data, err := frame(kind, v)
	if err != nil {
		return err
	}
	if _, err := s.out.Write(data); err != nil {
		return &unreachableError{s.contact, err}
	}
	return nil
}

// Send passes a value to the other side.
func (s *Stream) Send(v any) error {
	if err := s.write(valueFrame, v); err != nil || s.flush == nil {
		return err
	}
	return s.flush()
}

// Receive reads the next value, or the other side's error. It returns io.EOF once that side has
// finished well.
func (s *Stream) Receive(v any) error {
	var head [5]byte
	_, err := io.ReadFull(s.in, head[:])
	if errors.Is(err, io.EOF) && s.hangUp == nil {
		return io.EOF
	}
	var data []byte
	if err == nil {
		data = make([]byte, binary.LittleEndian.Uint32(head[1:])&math.MaxInt32)
		_, err = io.ReadFull(s.in, data)
	}
	if err != nil {
		return &unreachableError{s.contact, err}
	} else if head[0] == valueFrame {
		return decoding.Unmarshal(data, v)
	}
	var f *fault
	if err := decoding.Unmarshal(data, &f); err != nil {
		return err
	} else if f != nil {
		return s.node.errorOf(f)
	}
	return io.EOF
}

// Open begins a call with a first value. It returns once the other side has sent
// something, or failed. The caller closes the stream.
func (n *Node) Open(ctx context.Context, contact, name string, first any) (*Stream, error) {
	rest, out := io.Pipe()
	s, err := n.open(ctx, contact, name, first, rest)
	if err == nil {
		s.out, s.sending = out, out
	}
	return s, err
}

func (n *Node) open(ctx context.Context, contact, name string, first any, rest io.ReadCloser) (*Stream, error) {
	data, err := frame(valueFrame, first)
	if err != nil {
		return nil, err
	}
	var body io.Reader = bytes.NewReader(data)
	if rest != nil {
		body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(body, rest), rest}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, URLOf(contact)+prefix+name, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", n.tokenFor(contact))
	response, err := n.transport.RoundTrip(request) //nolint:bodyclose // hangUp does.
	if err != nil {
		return nil, &unreachableError{contact, err}
	}
	s := &Stream{node: n, contact: contact, in: response.Body, hangUp: func() { _ = response.Body.Close() }}
	if response.StatusCode != http.StatusOK {
		s.Close()
		return nil, &unreachableError{contact, fmt.Errorf("it is starting, or another is at that address now (%s); check --advertise", response.Status)}
	}
	if rest != nil {
		// The transport does not look at the context while it waits for more to send.
		stop, hangUp := context.AfterFunc(ctx, func() { _ = rest.Close() }), s.hangUp
		s.hangUp = func() {
			stop()
			hangUp()
		}
	}
	return s, nil
}

// Finish says that the caller has no more to send, and returns the other side's last word.
func (s *Stream) Finish() error {
	if s.sending != nil {
		_ = s.sending.Close() // A pipe's cannot fail.
	}
	if err := s.Receive(new(cbor.RawMessage)); err == nil {
		return errors.New("a process answered more than it was asked")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Close ends the caller's side at once.
func (s *Stream) Close() { s.hangUp() }

// Call puts one question to a process, and fills in its answer.
func (n *Node) Call(ctx context.Context, contact, name string, question, answer any) error {
	s, err := n.open(ctx, contact, name, question, nil)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.Receive(answer); err != nil {
		return err
	}
	return s.Finish()
}

// Unreachable reports whether an error is that of a call which got no answer at all.
func Unreachable(err error) bool {
	_, is := errors.AsType[*unreachableError](err)
	return is
}
