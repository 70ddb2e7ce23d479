package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/splitfold/splitfold/internal/pipeline"
)

const (
	eventStream  = "text/event-stream"
	liveInterval = time.Second
	// A page rests liveRest times as long as it took, so slow ones update less often.
	liveRest     = 4
	writeTimeout = 30 * time.Second
)

// stream is what the renderings of one open page share.
type stream struct {
	shown []byte
	// statuses are the last few that the page read, from which it gets rates.
	statuses []*pipeline.Status
}

// stream renders a page again and again, and sends its main part whenever that has changed.
// It checks the session each time.
func (c *Console) stream(w http.ResponseWriter, route Route, v *visit) {
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("X-Accel-Buffering", "no")
	v.stream = new(stream)
	for control := http.NewResponseController(w); ; {
		start := time.Now()
		event, data := c.update(route, v)
		text, _ := json.Marshal(data)                              // A string cannot fail.
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Without one, a closed connection still ends it.
		if _, err := fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, text); err != nil || control.Flush() != nil || event == "ended" {
			return
		}
		select {
		case <-time.After(max(liveInterval, min(liveRest*time.Since(start), writeTimeout/2))):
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
	main, err := c.renderMain(route, v)
	switch {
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
	return nil, errors.New("this page is not live")
}
