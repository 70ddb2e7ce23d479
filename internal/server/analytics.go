package server

import (
	"github.com/splitfold/splitfold/internal/analytics"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/gate"
	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/query"
)

func (s *server) newAnalytics(shards *peers.Owners) *analytics.Service {
	c := &s.config
	service := &analytics.Service{
		Engine:  &query.Engine{Gate: new(gate.Gate), Cache: query.NewCache(c.QueryCache), Memory: c.QueryMemory, Groups: c.QueryGroups},
		Catalog: s.pipeline.Definitions.Current, Timeout: c.QueryTimeout,
		Fold: s.fold, Shards: shards, Windows: s.ownersOf(s.cluster.Gather, "rollup partition", s.gather.Holds),
		Rollups: analytics.NewRollups(s.gather, c.QueryMemory/2), Imported: datasource.NewStore(s.bucket),
	}
	service.Assist(s.node)
	return service
}
