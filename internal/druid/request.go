// Package druid is Druid's native query language. It reads a query's JSON, has
// package query compute it, and prints the answer in Druid's shape. Where Druid's
// answer depends on how its segments are cut, this one is what Druid gives with one.
package druid

import (
	"context"
	"fmt"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/query"
)

// Request is a query whose context has been read.
type Request struct {
	// ID is empty, and Timeout zero, if the query gives none.
	ID      string
	Timeout time.Duration
	query.Options
	root node
}

// Catalog returns a datasource that stays readable until the query has ended.
type Catalog func(ctx context.Context, name string) (*Datasource, error)

// Parse reads a query as far as its context.
func Parse(body []byte) (*Request, error) {
	root, err := parseDocument(body)
	if err != nil {
		return nil, err
	}
	c := root.get("context")
	r := &Request{root: root, ID: c.get("queryId").textOr(""), Timeout: time.Duration(c.get("timeout").count(0, 0)) * time.Millisecond}
	r.Priority, r.UseCache, r.PopulateCache = c.get("priority").count(-1<<31, 0), c.get("useCache").flagOr(true), c.get("populateCache").flagOr(true)
	if len(r.ID) > 256 {
		c.get("queryId").fail("is longer than 256 bytes")
	}
	if root.err != nil {
		root.err.Kind = "Query context parse failed"
	}
	// The other settings tune Druid's own machinery, and change no answer.
	c.refuseFields("bySegment", "resultAsArray", "serializeDateTimeAsLong", "timestampResultField")
	if !c.get("finalize").flagOr(true) {
		c.get("finalize").refuse("false")
	}
	return r, root.fault()
}

// call is one query on its datasource.
type call struct {
	node
	*Datasource
	run     *query.Run
	catalog Catalog
	name    string
}

// Answer runs the query, once, and returns its JSON.
func (r *Request) Answer(ctx context.Context, run *query.Run, catalog Catalog) ([]byte, error) {
	answer, known := map[string]func(*call, context.Context) ([]byte, error){
		"timeseries": (*call).timeseries, "topN": (*call).topN, "groupBy": (*call).groupBy, "search": (*call).search, "scan": (*call).scan,
		"timeBoundary": (*call).timeBoundary, "segmentMetadata": (*call).segmentMetadata, "dataSourceMetadata": (*call).dataSourceMetadata,
	}[r.root.get("queryType").text()]
	if !known {
		r.root.get("queryType").refuse(fmt.Sprintf("the query type %.64q", r.root.get("queryType").text()))
	}
	c, err := newCall(ctx, r.root, run, catalog)
	if err != nil {
		return nil, err
	}
	return answer(c, ctx)
}

func newCall(ctx context.Context, n node, run *query.Run, catalog Catalog) (c *call, err error) {
	n.refuseFields("virtualColumns")
	c = &call{node: n, run: run, catalog: catalog}
	if c.Datasource, err = c.open(ctx, n.get("dataSource").required(), catalog); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *call) open(ctx context.Context, n node, catalog Catalog) (*Datasource, error) {
	if n.isObject() {
		switch n.part("table") {
		case "table":
			n = n.get("name")
		case "union":
			return c.openUnion(ctx, n.get("dataSources"), catalog)
		case "query":
			return c.openQuery(ctx, n.get("query").required(), catalog)
		default:
			n.refuseType("kind of datasource")
		}
	}
	if c.name = n.text(); n.err != nil {
		return nil, n.err
	}
	return catalog(ctx, c.name)
}

func (c *call) openUnion(ctx context.Context, n node, catalog Catalog) (*Datasource, error) {
	var sources query.Union
	union := new(Datasource)
	for i, item := range n.atLeast(1) {
		if item.parts += maxParts / 100; item.isObject() && item.get("type").textOr("table") != "table" {
			item.refuse("a union of anything but tables")
			break
		}
		d, err := c.open(ctx, item, catalog)
		if err != nil {
			return nil, err
		}
		if sources = append(sources, d.Source); i == 0 {
			union.Schema = d.Schema
		} else if conflict := union.Absorb(&d.Schema); conflict != "" {
			item.fail("its column %q is of another type than in the datasources before it", conflict)
		}
		if item.parts > maxParts {
			item.report(tooLarge("there are too many"))
		}
	}
	union.Source = sources
	return union, n.fault()
}

func (c *call) selection() query.Selection {
	return query.Selection{Intervals: parseIntervals(c.get("intervals")), Filter: c.parseFilter(c.get("filter"))}
}

// selectionOrAll is for the queries that need no intervals.
func (c *call) selectionOrAll() query.Selection {
	if c.get("intervals").present() {
		return c.selection()
	}
	return query.Selection{Intervals: []chrono.Interval{chrono.Eternity()}, Unbounded: true, Filter: c.parseFilter(c.get("filter"))}
}

// newGrouping reads what timeseries, topN and groupBy share.
func (c *call) newGrouping(dimensions []node) *grouping {
	g := new(grouping)
	g.Selection, g.Granularity = c.selection(), parseGranularity(c.get("granularity"), "all")
	for _, n := range dimensions {
		if c.err == nil {
			g.addDimension(n, c.parseDimension(n))
		}
		g.Key += string(n.encoded()) + ","
	}
	g.parseMeasures(c.node, &c.Schema)
	// What a column is declared to be can change what a query means.
	g.Key += fmt.Sprintf("|%s|%s|%s|%q", c.get("filter").encoded(), c.get("granularity").encoded(), c.get("aggregations").encoded(), c.Columns)
	return g
}

func (c *call) aggregate(ctx context.Context, g *grouping) (err error) {
	if c.err != nil {
		return c.err
	}
	g.Groups, err = c.run.Aggregate(ctx, c.Source, &g.Aggregation)
	return err
}
