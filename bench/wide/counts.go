package main

import (
	"errors"

	"github.com/splitfold/splitfold/internal/pipeline"
)

// count is a figure of the installation. A nil one is always 0.
type count func() (int64, error)

func (c count) read() (int64, error) {
	if c == nil {
		return 0, nil
	}
	return c()
}

// changing requires each way to change the count.
func (c count) changing(by int, ways ...way) []way {
	for i := range ways {
		ways[i].count, ways[i].by = c, by
	}
	return ways
}

func (u *tour) status(figure func(*pipeline.Status) int64) count {
	return func() (int64, error) {
		status, err := u.API.Status(u.ctx)
		if err != nil {
			return 0, err
		} else if status.Stored == nil {
			return 0, errors.New(status.StoredError)
		}
		return figure(status), nil
	}
}

// reach adds up the users of some expressions.
func (u *tour) reach(expressions ...string) count {
	return func() (sum int64, _ error) {
		for _, where := range expressions {
			result, err := u.API.Reach(u.ctx, where, "")
			if err != nil {
				return 0, err
			}
			sum += result.Count
		}
		return sum, nil
	}
}
