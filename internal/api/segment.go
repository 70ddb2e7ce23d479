package api

import (
	"context"
	"time"

	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/tracking"
)

// maxSegmentBytes is eight times Segment's own limit. It is less than other
// routes take, because such a body may have to be read to find its key.
const maxSegmentBytes = 4 << 20

const segmentSettingsPath = "/v1/projects/{writeKey}/settings"

// segmentTypes are the types of message. Each has a route of its name, and a
// short one of its first letter.
var segmentTypes = []string{tracking.Track, tracking.Identify, tracking.Page, tracking.Screen, tracking.Group, tracking.Alias, tracking.Batch}

func segmentPaths(kind string) [2]string { return [2]string{"/v1/" + kind, "/v1/" + kind[:1]} }

// Tracked is the answer of Segment's routes.
type Tracked struct {
	Success bool `json:"success"`
	*pipeline.Receipt
}

func (a *API) segmentRoutes(senders []string, timeout time.Duration) []Route {
	routes := []Route{{Method: "GET", Path: segmentSettingsPath, Roles: senders, handle: segmentSettings}}
	for _, kind := range segmentTypes {
		for _, path := range segmentPaths(kind) {
			routes = append(routes, Route{Method: "POST", Path: path, Roles: senders, handle: a.track(kind, timeout)})
		}
	}
	return routes
}

func (a *API) track(kind string, timeout time.Duration) func(context.Context, request) (any, error) {
	return func(ctx context.Context, r request) (any, error) {
		receipt, err := a.receive(ctx, r, maxSegmentBytes, timeout, func(ctx context.Context, body []byte) (*pipeline.Receipt, error) {
			return a.Pipeline.Track(ctx, pipeline.Tracking{Type: kind, Body: body, FromApp: r.caller.Role == keys.Client, Admit: a.admit(r)})
		})
		return Tracked{Success: true, Receipt: receipt}, err
	}
}

// writeKeyOf returns a key that stands where only Segment's clients put it: in
// the path, or in the body, which it leaves ready to be read again.
func writeKeyOf(route Route, r request) (string, error) {
	for _, kind := range segmentTypes {
		if paths := segmentPaths(kind); route.Path != paths[0] && route.Path != paths[1] {
			continue
		}
		var err error
		if r.early, err = r.bodyUpTo(maxSegmentBytes); err != nil {
			return "", err // A 401 would blame a key that may be good.
		}
		var body tracking.Body
		_ = body.Parse(kind, r.early) // The handler reports that, if a key came before the fault.
		return body.WriteKey(), nil
	}
	return r.PathValue("writeKey"), nil
}

// SegmentSettings is what Segment's SDKs for browsers and phones ask its CDN
// for as they start. It points them at this server.
type SegmentSettings struct {
	Integrations struct {
		Segment struct {
			APIKey   string `json:"apiKey"`
			APIHost  string `json:"apiHost"`
			Protocol string `json:"protocol"`
		} `json:"Segment.io"`
	} `json:"integrations"`
	// Metrics, at zero, keeps the SDK from reporting on itself to Segment.
	Metrics struct {
		SampleRate float64 `json:"sampleRate"`
	} `json:"metrics"`
}

func segmentSettings(_ context.Context, r request) (any, error) {
	var settings SegmentSettings
	segment := &settings.Integrations.Segment
	segment.APIKey, segment.APIHost, segment.Protocol = r.PathValue("writeKey"), r.Host+"/v1", "http"
	if Encrypted(r.Request) {
		segment.Protocol = "https"
	}
	return settings, nil
}
