package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sdk"
)

// The interfaces, and the column for what the server does unasked.
const overHTTP, byCommand, overKafka, bySDK, inConsole, unasked = "HTTP", "Command line", "Kafka", "Go SDK", "Console", "The server"

// way is a feature's use through one interface. Its output must say something, or it must
// change a count, which shows that it did its work.
type way struct {
	through string
	use     func() (output string, err error)
	count   count
	by      int
}

type feature struct {
	name, says string
	ways       []way
}

// tour is a user of one installation.
type tour struct {
	*trial
	workload.Installation
	ctx     context.Context //nolint:containedctx // A tour is one call.
	browser *measure.Browser
	sdk     *sdk.Client
	// failure is that of writing an input.
	failure error
}

func (t *trial) features(ctx context.Context) (err error) {
	u := &tour{trial: t, ctx: ctx, Installation: workload.Installation{Experiments: max(10, t.sized(50)), Audiences: 5 * max(10, t.sized(100)), Users: t.sized(2000)}}
	if err := t.time("Start, empty/"+unasked, func() error { return t.Start(ctx) }); err != nil {
		return err
	}
	if err := u.idle("empty"); err != nil {
		return err
	}
	if err := t.profiled(ctx, "load", func() error {
		return t.time("Define and load the installation/"+overHTTP, func() error { return u.Load(ctx, t.API) })
	}); err != nil {
		return err
	}
	if err := u.idle("loaded"); err != nil {
		return err
	}
	if u.browser, err = measure.SignIn(ctx, t.Server); err != nil {
		return err
	}
	if u.sdk, err = sdk.New(sdk.Config{URL: t.API.URL, Key: t.API.Key, Timeout: time.Minute}); err != nil {
		return err
	}
	if err := errors.Join(u.use("read", u.reads()), u.use("write", u.writes()), u.sdk.Close(ctx)); err != nil {
		return err
	}
	peak, err := measure.Memory(t.PID(), "VmHWM")
	t.note("Peak memory/"+unasked, mebibytes(peak))
	return errors.Join(err, u.restart())
}

// idle notes the share of a core that the server takes while nobody calls.
func (u *tour) idle(state string) error {
	if err := measure.Rest(u.ctx, u.PID()); err != nil {
		return err
	}
	return u.profiled(u.ctx, "idle-"+state, func() error {
		wall, cpu, err := u.cost(func() error {
			time.Sleep(4 * time.Second)
			return nil
		})
		u.note("Idle, "+state+"/"+unasked, figure{100 * cpu.Seconds() / wall.Seconds(), "% of a core", 1.5, 3})
		return err
	})
}

func (u *tour) use(step string, features []feature) error {
	if u.failure != nil {
		return u.failure
	}
	return u.profiled(u.ctx, step, func() error {
		for _, f := range features {
			for _, w := range f.ways {
				if err := u.try(f, w); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (u *tour) try(f feature, w way) error {
	name := f.name + "/" + w.through
	before, err := w.count.read()
	if err != nil {
		return err
	}
	if err := u.time(name, func() error {
		output, err := w.use()
		if err == nil && !strings.Contains(output, f.says) {
			err = fmt.Errorf("it does not say %q, but %.500s", f.says, output)
		}
		return err
	}); err != nil {
		return err
	}
	after, err := w.count.read()
	if err == nil && after-before != int64(w.by) {
		err = fmt.Errorf("%s changed the count by %d, not %d", name, after-before, w.by)
	}
	return err
}

func (u *tour) restart() error {
	backup := []string{"backup", filepath.Join(u.Dir, "backup"), "--kafka-listen", "127.0.0.1:0"}
	if err := u.time("Stop/"+unasked, func() error { return u.Stop(u.ctx) }); err != nil {
		return err
	}
	if err := u.time("Back up/"+byCommand, func() error { _, err := u.Run(u.ctx, backup...); return err }); err != nil {
		return err
	}
	return u.time("Start, loaded/"+unasked, func() error { return u.Start(u.ctx) })
}

// http takes a route as "METHOD PATH".
func (u *tour) http(route, body string) way {
	return way{through: overHTTP, use: func() (string, error) {
		var answer strings.Builder
		method, path, _ := strings.Cut(route, " ")
		err := u.API.Do(u.ctx, method, path, []byte(body), &answer)
		return answer.String(), err
	}}
}

func (u *tour) command(args ...string) way {
	return way{through: byCommand, use: func() (string, error) { return u.Run(u.ctx, args...) }}
}

// page asks again while the page waits for results.
func (u *tour) page(path string) way {
	return way{through: inConsole, use: func() (text string, err error) {
		for text = "Reading the results"; err == nil && strings.Contains(text, "Reading the results"); {
			text, err = u.browser.Get(u.ctx, path, nil)
		}
		return text, err
	}}
}

func (u *tour) kafka(kind schemas.Kind, lines string) way {
	return way{through: overKafka, use: func() (string, error) {
		producer, err := workload.NewProducer(u.Server)
		if err != nil {
			return "", err
		}
		for line := range strings.Lines(lines) {
			producer.Emit(kind, []byte(line))
		}
		return "", producer.Finish(u.ctx)
	}}
}

// file writes an input for a command, and returns its path.
func (u *tour) file(name, content string) string {
	path := filepath.Join(u.Dir, name)
	u.failure = errors.Join(u.failure, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// lines repeats a format, with each user's number.
func (u *tour) lines(format string) string {
	var all strings.Builder
	for user := range u.Users {
		fmt.Fprintf(&all, format+"\n", user)
	}
	return all.String()
}
