package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sdk"
)

func (u *tour) reads() []feature {
	const experiment, cohort = "/v1/experiments/experiment-000/", `age > 30 and audience("audience-0001") and did("purchase")`
	return []feature{
		{"Status", "fold", []way{u.http("GET /v1/status", ""), u.command("status")}},
		{"Prometheus's metrics", "splitfold_", []way{u.http("GET /metrics", "")}},
		{"All definitions", "audience-0049", []way{u.http("GET /v1/definitions", ""), u.command("get")}},
		{"Their history", "metric-", []way{u.http("GET /v1/history?kind=metric", ""), u.command("history", "metric")}},
		{"Results", "metric-0", []way{u.http("GET "+experiment+"results", ""), u.command("results", "experiment-000"), u.page("experiments/experiment-000")}},
		{"Results by country", "JP", []way{
			u.http("GET "+experiment+"results?by=country", ""), u.command("results", "experiment-000", "--by", "country"), u.page("experiments/experiment-000/breakdown?by=country"),
		}},
		{"Per-unit values", "u7", []way{u.http("GET "+experiment+"units", ""), u.command("units", "experiment-000")}},
		{"Plan", "metric-0", []way{u.http("GET "+experiment+"plan?lift=0.05", ""), u.command("plan", "experiment-000", "--lift", "0.05")}},
		{"The list of experiments", "experiment-009", []way{u.http("GET /v1/experiments", ""), u.page("experiments")}},
		{"Query", "purchase", []way{u.http("POST /druid/v2", grouped.body), u.command("query", u.file("query.json", grouped.body)), u.page("explore?split=event&split=country")}},
		{"Reach by country", "JP", []way{
			u.http("POST /v1/reach", fmt.Sprintf(`{"where":%q,"by":"country"}`, cohort)), u.command("reach", cohort, "--by", "country"), u.page("audiences/audience-0000?by=country"),
		}},
		{"An experiment's reach", strconv.Itoa(u.Users), []way{u.http("GET "+experiment+"reach", ""), u.command("reach", "--experiment", "experiment-000", "--json")}},
		{"The list of audiences", "audience-0049", []way{u.http("GET /v1/audiences", ""), u.command("audiences"), u.page("audiences")}},
		{"An audience's members", "u7", []way{u.http("GET /v1/audiences/audience-0001/members", ""), u.command("audiences", "export", "audience-0001")}},
		{"A user", "audience-0001", []way{u.http("GET /v1/users/u7", ""), u.command("user", "u7"), u.page("users?id=u7")}},
		{"Explain", "experiment-009", []way{u.http("POST /v1/explain", `{"user_id":"u7"}`), u.command("explain", "--user", "u7")}},
	}
}

// writes has a record or a row for each user in the inputs that take many.
func (u *tour) writes() []feature {
	definitions := string(u.Definitions())
	events := u.lines(`{"user_id":"u%d","event":"sent","properties":{"revenue":9.5}}`)
	exposures := u.lines(`{"user_id":"u%d","experiment":"sent","variant":"a"}`)
	profiles := u.lines(`{"user_id":"u%d","set":{"visits":%[1]d}}`)
	rows, ids := u.file("rows.csv", "user,variant,time,revenue\n"+u.lines("u%d,a,1700000000,9.5")), u.file("ids.csv", "user\n"+u.lines("u%d"))
	undone := u.file("events.csv", "user,revenue\n"+u.lines("u%d,9.5"))
	list := func(lines string) string { return "[" + strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",") + "]" }
	calls := min(u.Users/4, 10_000)
	storedEvents := u.status(func(s *pipeline.Status) int64 { return s.Stored.Events })
	storedExposures := u.status(func(s *pipeline.Status) int64 { return s.Stored.Exposures })
	deadLetters := u.status(func(s *pipeline.Status) int64 { return s.DeadLetters })
	return []feature{
		{"Apply all definitions, unchanged", "unchanged", []way{u.http("POST /v1/apply", definitions), u.command("apply", u.file("all.yaml", definitions))}},
		{"Apply one more", "created", []way{
			u.http("POST /v1/apply", "experiments: [{name: mail, variants: [{name: a}, {name: b}]}]\naudiences: [{name: posted}, {name: imported}]"),
			u.command("apply", u.file("one.yaml", "experiments: [{name: post, variants: [{name: a}, {name: b}]}]")),
		}},
		{"Assign a new unit to every experiment", "experiment-009", []way{u.http("POST /v1/assign", `{"user_id":"u1","expose":true}`), u.assign("u2")}},
		{"Assign it again", "experiment-009", []way{u.http("POST /ofrep/v1/evaluate/flags", `{"context":{"targetingKey":"u1"}}`), u.assign("u2")}},
		{"Assign every user to one", "u7", []way{u.command("assign", ids, "--user", "user", "--experiment", "mail")}},
		{"Events, until synced", "", storedEvents.changing(u.Users, u.synced(
			u.http("POST /v1/events", events), u.command("import", undone, "--user", "user", "--event", "imported"), u.kafka(schemas.Event, events), u.track(),
		)...)},
		{"A quarter as many, as Segment sends them", "", storedEvents.changing(calls, u.synced(
			u.http("POST /v1/batch", `{"batch":`+list(strings.Repeat(`{"type":"track","userId":"u7","event":"sent"}`+"\n", calls))+"}"),
		)...)},
		{"Exposures", "", storedExposures.changing(u.Users, u.synced(
			u.http("POST /v1/exposures", exposures), u.command("import", rows, "--user", "user", "--experiment", "imported", "--variant", "variant"), u.kafka(schemas.Exposure, exposures),
		)...)},
		{"Profiles", "", u.reach("visits >= 0", "revenue >= 0", "clicks >= 0").changing(u.Users, u.synced(
			u.http("POST /v1/profiles", profiles), u.command("import", rows, "--user", "user", "--profiles"), u.kafka(schemas.Profile, strings.ReplaceAll(profiles, "visits", "clicks")),
		)...)},
		{"Bad records", "", deadLetters.changing(u.Users, u.synced(u.kafka(schemas.Event, u.lines(`{"user_id":"u%d"}`)))...)},
		{"The dead letters", "event", []way{u.http("GET /v1/dead-letters", ""), u.command("dead-letters"), u.page("dead-letters")}},
		{"Upload an audience", "", u.reach(`audience("posted")`, `audience("imported")`).changing(u.Users,
			u.http("POST /v1/audiences/posted/upload", `{"ids":`+list(u.lines(`"u%d"`))+"}"), u.command("import", ids, "--user", "user", "--audience", "imported"),
		)},
		{"Import a datasource", render.Counted(u.Users, "row"), []way{u.command("import", rows, "--datasource", "orders", "--time", "time")}},
		{"Undo an import", "", storedEvents.changing(-u.Users, u.command("imports", "undo", undone))},
		{"Erase a user", "", u.reach("age > 0").changing(-1, u.http("DELETE /v1/users/u8", ""), u.command("erase", "u9"))},
	}
}

// synced has each way wait until what it sent shows.
func (u *tour) synced(ways ...way) []way {
	for i, w := range ways {
		ways[i].use = func() (string, error) {
			output, err := w.use()
			if err != nil {
				return "", err
			}
			return output, u.API.Sync(u.ctx, true)
		}
	}
	return ways
}

func (u *tour) assign(user string) way {
	return way{through: bySDK, use: func() (string, error) {
		result, err := u.sdk.Assign(u.ctx, sdk.Request{Unit: sdk.Unit{UserID: user}, Expose: true})
		return fmt.Sprint(result.Assignments), err
	}}
}

func (u *tour) track() way {
	return way{through: bySDK, use: func() (string, error) {
		for user := range u.Users {
			u.sdk.Track(sdk.Event{UserID: "u" + strconv.Itoa(user), Name: "sent", Properties: map[string]any{"revenue": 9.5}})
		}
		return "", u.sdk.Flush(u.ctx)
	}}
}
