package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"
)

// ErrUnconditional reports storage that lets two writers both believe they won.
var ErrUnconditional = errors.New("the store ignores the conditions of writes (If-None-Match and If-Match), " +
	"so two processes could overwrite each other; upgrade it, or use another")

// racers are few, because some stores make each loser wait for seconds.
const racers = 2

// Check races writers for a new key, and fails unless exactly one wins.
func Check(ctx context.Context, b Bucket) error {
	key := "probe-" + rand.Text()
	defer b.Delete(ctx, key) //nolint:errcheck // It is only litter.
	return race(fs.ErrExist, func(content []byte) error { return b.Create(ctx, key, Bytes(content)) })
}

// CheckStore fails if a store lets an object be created twice, or be replaced twice
// from one version.
func CheckStore(ctx context.Context, s Store) error {
	return probe(ctx, s, func(key string, first Version) error {
		if _, err := SwapBytes(ctx, s, key, []byte("second"), first); err != nil {
			return err
		}
		for _, stale := range []Version{Absent, first} {
			if _, err := SwapBytes(ctx, s, key, []byte("third"), stale); !errors.Is(err, ErrChanged) {
				return cmp.Or(err, ErrUnconditional)
			}
		}
		return nil
	})
}

// RaceStore races writers to replace an object, and fails unless exactly one wins.
func RaceStore(ctx context.Context, s Store) error {
	return probe(ctx, s, func(key string, first Version) error {
		return race(ErrChanged, func(content []byte) error {
			_, err := SwapBytes(ctx, s, key, content, first)
			return err
		})
	})
}

func probe(ctx context.Context, s Store, try func(key string, first Version) error) error {
	key := OwnFolder + "/probe-" + rand.Text()
	defer s.Delete(ctx, key) //nolint:errcheck // It is only litter.
	first, err := SwapBytes(ctx, s, key, []byte("first"), Absent)
	if err != nil {
		return err
	}
	return try(key, first)
}

func race(lost error, write func(content []byte) error) error {
	var writers sync.WaitGroup
	var errs [racers]error
	for i := range errs {
		writers.Go(func() { errs[i] = write([]byte(rand.Text())) })
	}
	writers.Wait()
	winners := 0
	for _, err := range errs {
		if err == nil {
			winners++
		} else if !errors.Is(err, lost) {
			return err
		}
	}
	switch winners {
	case 0:
		return fmt.Errorf("the store refused every writer of a test object: %w", errs[0])
	case 1:
		return nil
	}
	return ErrUnconditional
}
