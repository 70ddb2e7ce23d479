package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/pipeline"
)

const (
	eventStream  = "text/event-stream"
	liveInterval = time.Second
	// A page rests liveRest times as long as it took, so slow ones update less often.
	liveRest     = 4
	writeTimeout = 30 * time.Second
	// heartbeat bounds the silence during a rest, which a proxy might take for a dead connection.
	heartbeat = 15 * time.Second
	// maxStreams bounds the live pages of one process.
	maxStreams = 200
)

// stream is what the renderings of one open page share.
type stream struct {
	shown []byte
	// due is the end of the rest.
	due time.Time
	// statuses are the last few that the page read, from which it gets rates.
	statuses []*pipeline.Status
}

// stream renders a page again and again, and sends its main part whenever that has changed.
// It checks the session each time, and ends at a fault that trying again would not mend.
func (c *Console) stream(w http.ResponseWriter, route Route, v *visit) {
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("X-Accel-Buffering", "no")
	send := func(event, data string) bool {
		control := http.NewResponseController(w)
		text, _ := json.Marshal(data)                              // A string cannot fail.
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Without one, a closed connection still ends it.
		_, err := fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, text)
		return err == nil && control.Flush() == nil
	}
	defer c.streams.Add(-1)
	if c.streams.Add(1) > maxStreams {
		send("busy", "Too many live pages are open on this server. This one will try again.")
		return
	}
	for v.stream = new(stream); ; {
		if event, data := c.update(route, v); !send(event, data) || event == "ended" || event == "refused" {
			return
		}
		select {
		case <-time.After(min(time.Until(v.stream.due), heartbeat)):
		case <-v.Context().Done():
			return
		case <-c.Stopping:
			return
		}
	}
}

func (c *Console) update(route Route, v *visit) (event, data string) {
	var signedIn bool
	if v.caller, signedIn = c.caller(v.Request); !signedIn {
		return "ended", ""
	}
	start := time.Now()
	if start.Before(v.stream.due) {
		return "resting", ""
	}
	main, err := c.renderMain(route, v)
	v.stream.due = time.Now().Add(max(liveInterval, liveRest*time.Since(start)))
	switch {
	case err != nil && api.StatusOf(err) < http.StatusInternalServerError && api.StatusOf(err) != http.StatusTooManyRequests:
		return "refused", sentence(err.Error())
	case err != nil:
		return "trouble", sentence(err.Error())
	case bytes.Equal(main, v.stream.shown):
		return "same", ""
	}
	v.stream.shown = main
	return "page", string(main)
}

func (c *Console) renderMain(route Route, v *visit) ([]byte, error) {
	answer, err := c.call(route, v)
	if err != nil {
		return nil, err
	}
	if p, ok := answer.(*page); ok && p.Live {
		return p.seenBy(v).render("main")
	}
	return nil, refusal(http.StatusNotAcceptable, "this page is not live")
}
