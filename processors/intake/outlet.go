package intake

import "github.com/splitfold/splitfold/topics"

// Outlet is intake's way to the shards, for a stage that reads other topics. That
// stage calls Begin and End with its own, and sends each partition's records in order.
type Outlet struct{ stage stage }

// NewOutlet returns an outlet for one member of a group.
func NewOutlet(cluster *topics.Cluster) *Outlet { return &Outlet{stage{cluster: cluster}} }

// Begin starts sending for a session.
func (o *Outlet) Begin(s *topics.Session) error { return o.stage.Begin(s) }

// End sends what is left.
func (o *Outlet) End(s *topics.Session) error { return o.stage.End(s) }

// Filer returns the way for one run.
func (o *Outlet) Filer() *Filer { return o.stage.outbox.filer() }
