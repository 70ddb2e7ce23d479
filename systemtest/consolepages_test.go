package systemtest

import (
	"bufio"
	"context"
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/browser"
)

func daysAgo(days int64) int64 { return time.Now().Unix() - days*24*3600 }

// sight is a page, and something that it must say.
type sight struct{ name, path, says string }

func tour(b *browser.Tab, origin string, sights []sight) {
	for _, s := range sights {
		b.Go(origin + "/console/" + s.path)
		b.See(s.says)
		b.Audit(s.name)
	}
}

func TestConsolePagesWhenEmpty(t *testing.T) {
	s, b := inBrowser(t)
	tour(b, s.API.URL, []sight{
		{"empty-start", "", "/v1/events"}, {"empty-experiments", "experiments", "No experiments yet"},
		{"empty-metrics", "metrics", "No metrics yet"}, {"empty-audiences", "audiences", "No audiences yet"},
		{"empty-flags", "flags", "No flags yet"}, {"empty-explore", "explore", "events has no rows yet"},
		{"empty-feed", "feed", "Waiting for events"}, {"empty-letters", "dead-letters", "No dead letters"},
		{"empty-user", "users", "Why did they see that?"}, {"empty-keys", "keys", "No keys yet"},
		{"empty-form", "new/experiments", "There are none yet"}, {"empty-upload", "upload", "Column with the ids"},
		{"empty-pipeline", "pipeline", "Events 0 0/s"}, {"missing", "experiments/none", `No experiment is named "none"`},
	})
	b.Go(s.API.URL + "/console/start")
	b.Follow("Send a test event")
	b.See("The latest is test")
}

func TestTheDemoFillsEveryPage(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	s := newInstallation(t, nil)
	ctx, stop := context.WithCancel(s.ctx)
	demo := s.Command(ctx, "demo", "--data", s.Data, "--listen", "127.0.0.1:0")
	out, err := demo.StdoutPipe()
	check(t, err)
	check(t, demo.Start())
	defer func() { stop(); _ = demo.Wait() }() // It was killed.
	var link string
	for printed := bufio.NewScanner(out); link == "" && printed.Scan(); {
		link = printedLink.FindString(printed.Text())
	}
	origin, _, _ := strings.Cut(link, "/console/")
	b := browser.Start(s.ctx, t)
	b.Go(link)
	check(t, s.Find())
	s.until(func() error { // The first visitors of the present follow the rush.
		return s.API.Do(s.ctx, http.MethodGet, client.UserPath("visitor-1-60001"), nil, nil)
	})
	b.See("Better one-page +", "Split is off", "Undecided green", "Draft")
	b.Go(origin + "/console/feed?unit=visitor-1-60001")
	b.See("visit visitor-1-60001")
	tour(b, origin, []sight{
		{"experiments", "experiments", "Better discount"}, {"winner", "experiments/checkout", "one-page is winning"},
		{"dud", "experiments/button", "No clear difference yet"}, {"fault", "experiments/search", "Check that every variant logs its exposure"},
		{"bandit", "experiments/banner", "The bandit's weights"}, {"draft", "experiments/free-shipping", "has not started"},
		{"breakdown", "experiments/checkout/breakdown?by=platform", "android"}, {"setup", "experiments/checkout/setup", "checkout-steps"},
		{"history", "experiments/banner/history", "moved the weights"}, {"edit-experiment", "experiments/free-shipping/edit", "for a verdict on bought"},
		{"metrics", "metrics", "revenue divided by orders"}, {"metric", "metrics/revenue", "order-value"}, {"edit-metric", "metrics/revenue/edit", "Cap at"},
		{"audiences", "audiences", "young-mobile"}, {"audience", "audiences/buyers?by=country", "JP"}, {"edit-audience", "audiences/young-mobile/edit", "known users"},
		{"flags", "flags", "gift-wrap"}, {"flag", "flags/gift-wrap", "newsletter"}, {"edit-flag", "flags/gift-wrap/edit", "known users"},
		{"explore", "explore?split=event&measure=count&measure=unique:user_id", "add_to_cart"},
		{"explore-rollup", "explore?source=sales&split=country&split=platform&chart=bars", "Sum of orders by country and platform"},
		{"feed", "feed", "platform"}, {"letters", "dead-letters", "time"}, {"user", "users?id=visitor-1-60001", "keeps its variant"},
		{"pipeline", "pipeline", "/s"},
	})
	b.Go(origin + "/console/dead-letters")
	b.Go(browser.Eval[string](b, `() => document.querySelector(".records a").href`))
	b.Audit("letter")
}

func TestConsoleShowsUsersTextAsText(t *testing.T) {
	s, b := inBrowser(t)
	// A name cannot hold a slash, so this one has no closing tag.
	const name, value = `=1+1"'><img src=x id=leak>{{.}}?#%`, `=cmd|</textarea></title></svg><b id=leak>`
	quote := strconv.Quote
	fill := strings.NewReplacer("NAME", quote(name), "VALUE", quote(value), "FLAG", quote(name+"f"), "WHERE", quote("country == "+quote(value))).Replace
	s.apply(fill(`{"metrics":[{"name":NAME,"description":VALUE,"kind":"conversion","event":VALUE}],"audiences":[{"name":NAME,"users":[VALUE],"where":WHERE}],
		"flags":[{"name":FLAG,"type":"string","default":VALUE}],
		"experiments":[{"name":NAME,"description":VALUE,"variants":[{"name":NAME},{"name":VALUE,"config":{NAME:VALUE}}],"metrics":{"primary":[NAME]}}]}`))
	for i, user := range []string{"VALUE", "NAME", `"a"`, `"b"`} {
		s.post(schemas.Exposure, fill(fmt.Sprintf(`{"user_id":%s,"experiment":NAME,"variant":%s,"time":%d,"properties":{NAME:VALUE}}`, user, []string{"NAME", "VALUE"}[i%2], daysAgo(int64(i)))))
		s.post(schemas.Event, fill(fmt.Sprintf(`{"user_id":%s,"event":VALUE,"properties":{NAME:VALUE}}`, user)))
	}
	s.post(schemas.Profile, fill(`{"user_id":VALUE,"set":{NAME:VALUE}}`))
	_, err := s.API.Send(s.ctx, schemas.Event, []byte(fill(`{"event":VALUE}`)))
	check(t, err)
	s.sync()
	segment, query := url.PathEscape(name), url.QueryEscape(name)
	for path, exports := range map[string][]string{
		"experiments": nil, "experiments/" + segment: {"Results as CSV", "Each unit as CSV"}, "experiments/" + segment + "/breakdown?by=" + query: {"Results as CSV"},
		"experiments/" + segment + "/setup": nil, "experiments/" + segment + "/edit": nil, "metrics": nil, "metrics/" + segment: nil,
		"audiences": nil, "audiences/" + segment + "?by=" + query: {"Export"}, "audiences/" + segment + "/edit": nil, "flags/" + segment + "f": nil,
		"explore?split=event&split=" + query: {"Export CSV"}, "explore?chart=bars&split=event&pick=" + query: nil, "feed": nil,
		"users?id=" + url.QueryEscape(value): nil, "dead-letters/" + s.letters("").Letters[0].ID.String(): nil,
	} {
		b.Go(s.API.URL + "/console/" + path)
		b.See("id=leak>")
		if path == "experiments/"+segment {
			b.See("Show as a table")
		}
		if browser.Eval[bool](b, `() => document.getElementById("leak") !== null`) {
			t.Errorf("%s has made an element of text", path)
		}
		for _, export := range exports {
			rows, err := csv.NewReader(strings.NewReader(b.Fetch(export))).ReadAll()
			check(t, err)
			if cells := fmt.Sprintf("%q", rows); strings.Contains(cells, `"=`) || !strings.Contains(cells, `"'=cmd`) {
				t.Errorf("%s on %s: %s", export, path, cells)
			}
		}
	}
	b.Go(s.API.URL + "/console/experiments/" + segment + "/edit")
	before := s.run("get")
	b.Follow("Save")
	b.Audit("odd-names")
	wantEqual(t, "the definitions, after a save that changes nothing", s.run("get"), before)
}
