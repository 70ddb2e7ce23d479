package overview

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/schemas"
)

const cost = 50 * time.Millisecond

// start runs a service on 500 experiments. The units of a readout are its number.
func start(t *testing.T) (s *Service, define func(description string), readouts *atomic.Int64) {
	journal, readouts := catalog.NewJournal(), new(atomic.Int64)
	define = func(description string) {
		var document schemas.Definitions
		for i := range 500 {
			document.Experiments = append(document.Experiments, schemas.Experiment{Name: fmt.Sprintf("e%03d", i), Description: description, Variants: []schemas.Variant{{Name: "a"}}})
		}
		changes, err := catalog.Apply(document, time.Now())(journal.Current())
		if err != nil || journal.Add(&catalog.Revision{Format: catalog.RevisionFormat, Number: journal.Current().Revision + 1, Changes: changes}) != nil {
			t.Fatal("defining:", err)
		}
	}
	define("First Text")
	s = New(journal.Current, func(context.Context, string, readout.Options) (*readout.Results, error) {
		r := &readout.Results{AsOf: time.Now(), Analysis: readout.Analysis{Variants: []readout.VariantUnits{{Units: readouts.Add(1)}}}}
		time.Sleep(cost)
		return r, nil
	})
	go s.Run(t.Context()) //nolint:errcheck // It ends with the test.
	return s, define, readouts
}

func TestManyLookersGetAFifthOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _, readouts := start(t)
		glance, cancel := context.WithCancel(t.Context())
		cancel()
		const watched = 200 * time.Second
		var list []Experiment
		for range watched / time.Second {
			list = s.Experiments("")
			s.Summarise(glance, list)
			s.Summarise(glance, list)
			time.Sleep(time.Second)
		}
		if spent := time.Duration(readouts.Load()) * cost; spent > (watched+savedRest)/5+cost || list[499].Summary == nil || list[0].Summary.Units == 1 {
			t.Errorf("readouts took %v of %v; the first summary is %v, and the last %v", spent, watched, list[0].Summary, list[499].Summary)
		}
		time.Sleep(wantedFor + time.Second)
		idle := readouts.Load()
		if time.Sleep(time.Hour); readouts.Load() != idle {
			t.Error("readouts go on when nobody looks")
		}
	})
}

func TestAFirstLookDoesNotRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _, _ := start(t)
		for range 2 {
			list, began := s.Experiments("")[:30], time.Now()
			if s.Summarise(t.Context(), list); time.Since(began) != 30*cost || list[29].Summary == nil {
				t.Errorf("30 summaries took %v", time.Since(began))
			}
			time.Sleep(2 * usableFor)
		}
	})
}

func TestAnEditVoidsASummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, define, _ := start(t)
		units := func() int64 {
			list := s.Experiments("TEXT e007")
			if s.Summarise(t.Context(), list); len(list) != 1 {
				t.Fatalf("the search finds %d", len(list))
			}
			return list[0].Summary.Units
		}
		first, again := units(), units()
		if define("second text"); first != 1 || again != 1 || units() != 2 {
			t.Errorf("the readouts were %d, %d and %d", first, again, units())
		}
	})
}
