package systemtest

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
)

const oneEvent = `{"user_id":"u","event":"visit"}`

func TestStopIsCleanAndKeepsWhatWasAcknowledged(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start()
		s.post(schemas.Event, oneEvent, oneEvent)
		s.stop()
		s.start()
		s.sync()
		wantEqual(t, "events", s.status().Stored.Events, 2)
		wantText(t, s.run("status"), "events", s.Topics.Intake)
		s.stop()
	})
}

func TestDataFolderInUseIsRefused(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start()
		wantError(t, adopt(t, harness.NewServer(s.Config)).Start(s.ctx), "exit status 1", "in use", s.Data)

		s.post(schemas.Event, oneEvent)
		s.run("sync")
		wantEqual(t, "events", s.status().Stored.Events, 1)
	})
}

func TestBucketOfAnotherKafkaIsRefused(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start()
		s.post(schemas.Event, oneEvent)
		s.stop()

		// Its topics have the same names, on an embedded broker of its own.
		other := newInstallation(t, nil)
		other.Prefix, other.Flags = s.Prefix, []string{"--bucket", s.Bucket}
		wantError(t, other.Start(s.ctx), "exit status 1", "the bucket belongs to another")

		s.start()
		s.sync()
		wantEqual(t, "events", s.status().Stored.Events, 1)
	})
}

func TestSecretsAreForTheOwnerAlone(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start()
	for _, name := range []string{"admin.key", "kafka-client.properties", "kafka-client-java.properties"} {
		info, err := os.Stat(filepath.Join(s.Data, name))
		check(t, err)
		wantEqual(t, name, info.Mode().Perm(), 0o600)
	}
}

func TestASlowUploadIsAcknowledged(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	const longerThanAWrite = 16 * time.Second
	s := newInstallation(t, nil)
	s.start()
	rest, link := io.Pipe()
	go func() {
		defer link.Close()
		for range longerThanAWrite / time.Second {
			time.Sleep(time.Second)
			_, _ = io.WriteString(link, "\n") // The status tells if it was cut off.
		}
	}()
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, s.API.URL+"/v1/events", io.MultiReader(strings.NewReader(oneEvent), rest))
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+s.API.Key)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	wantEqual(t, "the status", response.StatusCode, http.StatusOK)
	s.wantEvents(1)
}
