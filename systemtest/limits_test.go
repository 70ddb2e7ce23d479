package systemtest

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/schemas"
)

// begin sends the start of a request for events, whose body claims a length.
func (s *installation) begin(key string, length int, start string) net.Conn {
	s.t.Helper()
	return s.dial(fmt.Sprintf("POST /v1/events HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", key, length, start))
}

func (s *installation) dial(text string) net.Conn {
	s.t.Helper()
	conn, err := new(net.Dialer).DialContext(s.ctx, "tcp", strings.TrimPrefix(s.API.URL, "http://"))
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprint(conn, text)
	check(s.t, err)
	return conn
}

// outcome returns the status of a connection's answer, and its Retry-After.
func outcome(conn net.Conn) string {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Retry-After")))
}

func (s *installation) try(key, body string) string { return outcome(s.begin(key, len(body), body)) }

func TestAKeyIsHeldToItsRate(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start("--key-rate", "1")
	slow, fast := s.newKey("server"), strings.TrimSpace(s.run("keys", "create", "fast", "--role", "server", "--rate", "1000"))
	start, answers := time.Now(), map[string]int{}
	for range 20 {
		answers[s.try(slow, oneEvent)]++
		wantEqual(t, "a key with a rate of its own", s.try(fast, oneEvent), "200")
		wantEqual(t, "the admin key", s.try(s.API.Key, oneEvent), "200")
	}
	if taken := answers["200"]; taken < 1 || taken > 1+int(time.Since(start).Seconds()) || taken+answers["429 1"] != 20 {
		t.Errorf("in %v the answers were %v", time.Since(start), answers)
	}
	s.wantEvents(40 + answers["200"])
}

func TestRequestsPastTheirNumberAreRefused(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start("--max-requests", "8")
	var held []net.Conn
	// A scrape is a request too, and may crowd one out.
	s.awaitMetric("request_memory_bytes", func(bytes float64) bool {
		held = append(held, s.begin(s.API.Key, 1<<20, " "))
		return bytes == 8*8<<10 // Stating a length takes little.
	})
	wantEqual(t, "one more", s.try(s.API.Key, oneEvent), "503 1")
	wantEqual(t, "a page", outcome(s.dial("GET /console/ HTTP/1.1\r\nHost: test\r\n\r\n")), "503 1")
	wantEqual(t, "liveness", s.call(http.MethodGet, "/healthz", "", "").status, http.StatusOK)
	for _, conn := range held {
		check(t, conn.Close())
	}
	s.awaitMetric("request_memory_bytes", is(0))
	wantEqual(t, "once they have gone", s.try(s.API.Key, oneEvent), "200")
}

func TestPublicKeysCannotTakeTheRoomOfBackEnds(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start("--request-memory", fmt.Sprint(128<<20))
	client, large := s.newKey("client"), oneEvent+strings.Repeat(" ", 9<<20)
	s.begin(client, api.MaxBodyBytes, large)
	s.begin(client, api.MaxBodyBytes, large)
	s.awaitMetric("request_memory_bytes", is(32<<20))
	wantEqual(t, "a third large body", s.try(client, large), "503 1")
	wantEqual(t, "one whose key is in it", s.call(http.MethodPost, "/v1/batch", "", fmt.Sprintf(`{"writeKey":%q,"batch":[]}%s`, client, large[len(oneEvent):1<<20])).figures["code"], "overloaded")
	wantEqual(t, "a small one", s.try(client, oneEvent), "200")
	wantEqual(t, "a back end's", s.try(s.API.Key, large), "200")
}

func TestCallersWithoutAKeyCannotTakeTheRoomOfApps(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start("--request-memory", fmt.Sprint(128<<20))
	const head = "POST /v1/batch HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n%s\r\n%s"
	wantEqual(t, "too large a body", outcome(s.dial(fmt.Sprintf(head, 5<<20, "", ""))), "413")
	wantEqual(t, "bad gzip", outcome(s.dial(fmt.Sprintf(head, 2, "Content-Encoding: gzip\r\n", "{}"))), "400")
	client, filler := s.newKey("client"), strings.Repeat(" ", 3<<20)
	for range 4 {
		s.dial(fmt.Sprintf(head, 4<<20, "", filler))
	}
	s.awaitMetric("request_memory_bytes", is(16<<20))
	wantEqual(t, "a fifth", outcome(s.dial(fmt.Sprintf(head, 8<<10, "", filler[:8<<10]))), "503 1")
	wantEqual(t, "an app's", s.try(client, oneEvent+filler), "200")
}

func TestAStalledKafkaPushesBack(t *testing.T) {
	t.Parallel()
	s, broker := onFakeKafka(t)
	s.start("--roles", "api", "--request-memory", fmt.Sprint(128<<20))
	stalled := make(chan struct{})
	resume := sync.OnceFunc(func() { close(stalled) })
	defer resume()
	broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.SleepControl(func() { <-stalled })
		return nil, nil, false //nolint:nilnil // The broker then answers as usual.
	})
	const senders = 16
	record := fmt.Sprintf(`{"user_id":"u","event":"visit","note":%q}`, strings.Repeat("x", 100_000))
	body, answers := strings.Repeat(record, 80), make(chan string, senders)
	for range senders {
		go func() { answers <- fmt.Sprint(s.call(http.MethodPost, "/v1/events", s.API.Key, body).figures["code"]) }()
	}
	// Each takes 8 MiB, and as much again as messages, so at most half of them get in.
	for range senders / 2 {
		wantEqual(t, "an answer while Kafka is stalled", <-answers, "overloaded")
	}
	resume()
	taken := 0
	for range senders / 2 {
		if <-answers == "<nil>" {
			taken++
		}
	}
	s.awaitMetric("request_memory_bytes", is(0))
	if wantEqual(t, "records", s.metrics()[`http_records_total{outcome="accepted"}`], float64(80*taken)); taken == 0 {
		t.Error("no body got through")
	}
	wantEqual(t, "lines in Kafka", len(s.linesIn(s.Topics.Events)), 80*taken)
}

func TestABodyThatStallsIsGivenUp(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	s := newInstallation(t, nil)
	s.start("--roles", "api")
	// The large ones have earned a minute more, but not in silence. A wait that is longer than any deadline is no slow body.
	const drops = 8
	steady := oneEvent + strings.Repeat(" ", 1<<20)
	earned, silent, waiting := s.begin(s.API.Key, len(steady)+drops, steady), s.begin(s.API.Key, len(steady)+1, steady), make(chan error, 1)
	check(t, silent.SetDeadline(time.Now().Add(time.Minute)))
	s.post(schemas.Event, oneEvent)
	go func() { waiting <- s.API.Sync(s.ctx, false) }()
	small := s.begin(s.API.Key, 100, "{")
	for range drops {
		time.Sleep(4 * time.Second)
		_, err := earned.Write([]byte(" "))
		check(t, err)
	}
	wantEqual(t, "the answers", outcome(small)+" "+outcome(silent)+" "+outcome(earned), "408 408 200")
	wantEqual(t, "calls of sync that have ended", len(waiting), 0)
}

func TestDeepBodiesAreRefusedOnEveryRoute(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start()
	for _, r := range routes {
		method, path, _ := strings.Cut(examples.Replace(r.route), " ")
		for _, level := range []string{`{"a":`, "["} {
			if r.body != "" && !strings.HasSuffix(path, "/") {
				wantEqual(t, r.route+" with "+level, s.call(method, path, s.API.Key, strings.Repeat(level, 20_000)).status, http.StatusBadRequest)
			}
		}
	}
}
