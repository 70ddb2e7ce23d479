package api

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/telemetry"
)

const (
	// TransferGrace is the time that a body has to arrive, and an answer to be taken,
	// beside a second for each slowestPace bytes.
	TransferGrace = 30 * time.Second
	slowestPace   = 16 << 10
	// longestSilence is how long a body that holds memory may stall.
	longestSilence = 10 * time.Second
)

var (
	errSlowBody = &Error{Status: http.StatusRequestTimeout, Code: "too_slow", Message: fmt.Sprintf(
		"a body must arrive within %v, and a second more for each %d KiB, without a pause of %v", TransferGrace, slowestPace>>10, longestSilence)}
	errCrowded = overloaded("the server has as many requests under way as it takes; send this one again")
)

func allowance(bytes int64) time.Duration {
	return TransferGrace + time.Duration(bytes/slowestPace)*time.Second
}

// exchange is the state of one request, and the writer of its answer. It keeps
// a slow caller from holding memory for long, and notes the status.
type exchange struct {
	http.ResponseWriter
	started time.Time
	claim   budget.Claim
	// early is the body, if it had to be read for its key.
	early   []byte
	status  int
	written int64
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (a *API) newExchange(w http.ResponseWriter) *exchange {
	a.underWay.Add(1)
	x := exchanges.Get().(*exchange)
	*x = exchange{ResponseWriter: w, started: time.Now(), claim: budget.Claim{Budget: a.Memory}, status: http.StatusOK}
	return x
}

func (a *API) end(x *exchange, meter *telemetry.Route) {
	meter.Observe(x.status, time.Since(x.started))
	a.underWay.Add(-1)
	x.claim.Release()
	*x = exchange{}
	exchanges.Put(x)
}

// Unwrap serves http.ResponseController.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	x.status = status
	x.ResponseWriter.WriteHeader(status)
}

// Write sets no deadline for a short answer, which fits the connection's buffers.
func (x *exchange) Write(data []byte) (int, error) {
	if x.written += int64(len(data)); x.written > smallBody {
		_ = http.NewResponseController(x.ResponseWriter).SetWriteDeadline(time.Now().Add(allowance(int64(len(data))))) // The write fails too.
	}
	return x.ResponseWriter.Write(data)
}

// discard reads on for a moment in a body that is refused for now. Many clients write
// all of it before they read, and would see a broken connection and no Retry-After.
func (x *exchange) discard(r *http.Request) {
	x.claim.Release()
	if r.ContentLength == 0 || r.Header.Get("Expect") != "" {
		return
	}
	control := http.NewResponseController(x.ResponseWriter)
	_ = control.SetReadDeadline(time.Now().Add(time.Second)) // The answer is the same whatever fails here.
	if _, err := io.Copy(io.Discard, r.Body); err == nil {
		_ = control.SetReadDeadline(time.Time{})
	}
}

// paced returns the body, with a deadline that moves on as it arrives.
func (r request) paced() io.Reader { return &pacedBody{request: r} }

type pacedBody struct {
	request
	received int64
	ended    bool
}

func (p *pacedBody) Read(into []byte) (int, error) {
	// Once the body has ended, a deadline would end the request's context.
	if !p.ended && p.received != p.ContentLength {
		wait := min(longestSilence, allowance(p.received)-time.Since(p.started))
		_ = http.NewResponseController(p.ResponseWriter).SetReadDeadline(time.Now().Add(wait)) // The read fails too.
	}
	n, err := p.Body.Read(into)
	p.received, p.ended = p.received+int64(n), err != nil
	return n, err
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	data, err := json.Marshal(body)
	if err != nil {
		status = http.StatusInternalServerError
		data, _ = json.Marshal(Error{Code: "internal", Message: err.Error()}) // Two strings cannot fail.
	}
	writeEncoded(w, status, append(data, '\n'))
}

var jsonType, noSniff = []string{"application/json"}, []string{"nosniff"}

func writeEncoded(w http.ResponseWriter, status int, data []byte) {
	header := w.Header()
	header["Content-Type"], header["X-Content-Type-Options"] = jsonType, noSniff
	w.WriteHeader(status)
	_, _ = w.Write(data) // The caller has gone.
}
