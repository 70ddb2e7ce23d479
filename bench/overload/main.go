// Command overload measures the memory of a process with the role api while it is sent
// more than it can take, and what its callers are told.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type load struct {
	name           string
	senders, bytes int
	// stallAfter, if set, is how much of a body is ever sent.
	stallAfter int
	frozen     bool
	lasts      time.Duration
}

// The loads on a frozen broker outlast the 15 seconds for which a request waits for it.
var loads = []load{
	{name: "16 senders of 8 MiB", senders: 16, bytes: 8 << 20, lasts: 7 * time.Second},
	{name: "256 senders of 16 MiB", senders: 256, bytes: 16 << 20, lasts: 7 * time.Second},
	{name: "10,000 bodies that stall after 100 KiB", senders: 10_000, bytes: 16 << 20, stallAfter: 100 << 10, lasts: 6 * time.Second},
	{name: "256 senders of 16 MiB, Kafka frozen", senders: 256, bytes: 16 << 20, frozen: true, lasts: 34 * time.Second},
}

func main() {
	scale := flag.Float64("scale", 1, "a `factor` for the length of each load")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithKafka(ctx, func(dir, binary string, kafka *harness.Kafka) error {
			fmt.Printf("Overload on %s. Kafka and the load share the cores.\n\n", measure.Hardware())
			for i, l := range loads {
				l.lasts = time.Duration(*scale * float64(l.lasts))
				prefix := fmt.Sprint("load-", i)
				server := harness.NewServer(harness.Config{Binary: binary, Dir: filepath.Join(dir, prefix), Kafka: kafka, Prefix: prefix, Flags: []string{"--roles", "api"}})
				if err := errors.Join(l.run(ctx, server), server.Kill()); err != nil {
					return fmt.Errorf("%s: %w", l.name, err)
				}
			}
			return nil
		})
	})
}

func (l *load) run(ctx context.Context, server *harness.Server) error {
	if err := server.Start(ctx); err != nil {
		return err
	}
	body := l.body()
	if l.frozen {
		if err := server.Kafka.Freeze(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, l.lasts)
	defer cancel()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: l.senders}}
	defer client.CloseIdleConnections()
	var mu sync.Mutex
	var sending sync.WaitGroup
	answers := map[string]int{}
	for range l.senders {
		sending.Go(func() {
			for ctx.Err() == nil {
				answer := l.post(ctx, client, server, body)
				if mu.Lock(); ctx.Err() == nil {
					answers[answer]++
				}
				if mu.Unlock(); answer != "200" {
					time.Sleep(time.Second)
				}
			}
		})
	}
	sending.Wait()
	peak, err := measure.Memory(server.PID(), "VmHWM")
	fmt.Printf("%-42s peak %5d MiB, taken %4.0f MiB/s, answers %v\n", l.name, peak>>20, float64(answers["200"]*len(body)>>20)/l.lasts.Seconds(), answers)
	return err
}

func (l *load) body() (body []byte) {
	for shop := workload.NewShop(1, 100_000); len(body) < l.bytes-1024; {
		shop.Next(time.Now(), func(kind schemas.Kind, record []byte) {
			if kind == schemas.Event {
				body = append(append(body, record...), '\n')
			}
		})
	}
	return body
}

// post returns the status of one request, or that it got none.
func (l *load) post(ctx context.Context, client *http.Client, server *harness.Server, body []byte) string {
	var source io.Reader = bytes.NewReader(body)
	if l.stallAfter > 0 {
		rest, link := io.Pipe()
		defer context.AfterFunc(ctx, func() { _ = link.Close() })()
		defer link.Close()
		source = io.MultiReader(bytes.NewReader(body[:l.stallAfter]), rest)
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.API.URL+"/v1/events", source) // The server gave this URL.
	request.ContentLength = int64(len(body))
	request.Header.Set("Authorization", "Bearer "+server.API.Key)
	response, err := client.Do(request)
	if err != nil {
		return "broken"
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // The status is all that counts.
	return fmt.Sprint(response.StatusCode)
}
