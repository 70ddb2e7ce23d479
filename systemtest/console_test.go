package systemtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/browser"
)

var printedLink = regexp.MustCompile(`https?://\S+/console/enter/\S+`)

// inBrowser starts a server and a browser, and follows the link that the server printed.
func inBrowser(t *testing.T) (*installation, *browser.Tab) {
	needFullSuite(t)
	t.Parallel()
	s := newInstallation(t, nil)
	s.start()
	b := browser.Start(s.ctx, t)
	b.Go(s.link())
	return s, b
}

func (s *installation) link() (link string) {
	s.until(func() error {
		if link = printedLink.FindString(s.Log()); link == "" {
			return fmt.Errorf("no link is in:\n%s", s.Log())
		}
		return nil
	})
	return link
}

func lines(n int, line func(i int) string) (all []string) {
	for i := range n {
		all = append(all, line(i))
	}
	return all
}

// Only what an app would send does not go through the browser.
func TestConsoleFromNothingToAShippedWinner(t *testing.T) {
	s, b := inBrowser(t)
	b.See("Get started", "Waiting for the first event")
	b.Follow("Create a key for it")
	app := &client.Client{URL: s.API.URL, Key: regexp.MustCompile(`sf_client_\w+`).FindString(b.See("sf_client_"))}
	send := func(kind schemas.Kind, records []string) {
		receipt, err := app.Send(s.ctx, kind, []byte(strings.Join(records, "\n")))
		check(t, err)
		wantEqual(t, "rejected records", len(receipt.Rejected), 0)
	}
	const users = 2000
	send(schemas.Event, lines(users, func(i int) string {
		return fmt.Sprintf(`{"user_id":"u%d","event":"visit","time":%d}`+"\n"+`{"user_id":"u%[1]d","event":"%[3]s","time":%[4]d}`, i, daysAgo(10)+int64(i)*400,
			[]string{"purchase", "leave", "leave", "leave", "leave"}[i%5], daysAgo(10)+int64(i)*400+1)
	}))
	s.post(schemas.Profile, lines(users, func(i int) string {
		return fmt.Sprintf(`{"user_id":"u%d","set":{"country":%q,"age":%d}}`, i, []string{"JP", "JP", "JP", "US"}[i%4], 20+i%2*30)
	})...)
	b.See("Events are arriving", "sf_client_")

	b.Follow("New metric")
	b.Fill("Name", "bought")
	b.Follow("Save")
	b.See("Nothing was saved", "Is required of a conversion")
	b.Fill("Event", "purchase")
	b.Follow("Save")
	b.See("Share of units with purchase")

	s.sync()
	b.Follow("Experiments")
	b.Follow("New experiment")
	b.Fill("Name", "checkout")
	b.Fill("Variant", "green")
	b.Fill("Config", "color: green")
	b.Click("Add a rule")
	b.Fill("The attribute", "country")
	b.Fill("Value", "US")
	b.See("500 of 2,000 known users")
	b.Fill("Value", "JP")
	b.See("1,500 of 2,000 known users", `cohort: country == "JP"`)
	b.Click("Add a rule")
	b.See("All of these rules must hold")
	b.Fill("The attribute", "age")
	b.Choose("Test", "is more than")
	b.Fill("Value", "40")
	b.See("500 of 2,000 known users", `country == "JP" and age > 40`)
	b.Click("Remove the rule")
	b.See("1,500 of 2,000 known users")
	b.Fill("Traffic", "10")
	b.Choose("Primary metric", "bought")
	b.See("for a verdict on bought", "At 16 new units a day", "Ready to save") // 2,000 in 9.25 days, of which 75% and 10%.
	b.Audit("form")
	b.Follow("Save")
	b.See("This experiment has not started")
	b.Follow("Start")
	b.See("Waiting for the first units")
	b.Audit("results-empty")
	b.Click("Ramp")
	b.Fill("Traffic", "100")
	b.Follow("Set the traffic")
	b.Follow("Pause")
	b.Follow("Resume")

	assigned := s.assignAll(users)
	var exposures, purchases []string
	for i, own := range assigned {
		if variant := own["checkout"]; variant != "" {
			exposures = append(exposures, fmt.Sprintf(`{"user_id":"u%d","experiment":"checkout","variant":%q,"properties":{"os":"ios"}}`, i, variant))
			if i%5 == 0 || (variant == "green" && i%5 == 1) {
				purchases = append(purchases, fmt.Sprintf(`{"user_id":"u%d","event":"purchase"}`, i))
			}
		}
	}
	send(schemas.Exposure, exposures)
	b.See("Units 1,500")
	send(schemas.Event, purchases)
	b.See("green is winning", "green raises bought by")
	b.Follow("Breakdown")
	b.Follow("os")
	b.See("bought by os", "ios", "Better")
	browser.Eval[bool](b, `() => document.querySelector("#ship :checked[value=green]").checked`)
	b.Go(s.API.URL + "/console/experiments/checkout?control=green")
	b.See("control is losing", "No variant is as good as green")
	browser.Eval[bool](b, `() => document.querySelector("#ship :checked[value=green]").checked`)
	b.Click("Ship")
	b.Audit("ship")
	b.Follow("Ship it")
	b.See("green is shipped", "green won")
	b.Follow("History")
	b.See("admin shipped green", "admin paused it", "admin started it", "admin created it")
	for i, own := range s.assignAll(users) {
		wantEqual(t, "a variant after shipping", own["checkout"], map[bool]string{true: "green"}[i%4 < 3])
	}
}

func (s *installation) assignAll(users int) []map[string]string {
	var batch serving.Batch
	calls := lines(users, func(i int) string { return fmt.Sprintf(`{"user_id":"u%d"}`, i) })
	check(s.t, s.API.Do(s.ctx, http.MethodPost, "/v1/assign/batch", []byte("["+strings.Join(calls, ",")+"]"), &batch))
	return batch.Assignments
}

func TestConsoleExploresAndUploads(t *testing.T) {
	s, b := inBrowser(t)
	s.post(schemas.Event, lines(120, func(i int) string {
		return fmt.Sprintf(`{"user_id":"u%d","event":%q,"time":%d,"properties":{"country":%q,"revenue":%d}}`,
			i%40, []string{"visit", "visit", "purchase"}[i%3], daysAgo(int64(i%2*10))-60, []string{"JP", "US", "US", "US"}[i/3%4], i%3*5)
	})...)
	s.sync()
	table := func() string {
		return browser.Eval[string](b, `() => [...pivot.tBodies[0].rows].map((r) => [...r.cells].map((c) => c.textContent).join(" ")).join("|")`)
	}
	b.Follow("Explore")
	b.Click("Add a split")
	b.Follow("event")
	b.Click("Add a measure")
	b.Follow("Sum of revenue")
	wantEqual(t, "by event", table(), "visit 80 200|purchase 40 400")
	b.Follow("purchase")
	wantEqual(t, "drilled into purchases", table(), "US 30 300|JP 10 100")
	b.Follow("7 days")
	b.Click("Add a filter")
	b.Follow("country")
	b.Choose("Test", "is not")
	b.Click("US")
	b.Audit("explore-filter")
	b.Follow("Apply the filter")
	wantEqual(t, "the last week outside the US", table(), "JP 10 100")
	wantEqual(t, "the export", b.Fetch("Export CSV"), "country,Count,Sum of revenue\nJP,10,100\n")
	b.Follow("Remove the filter on country")
	b.Go(browser.Eval[string](b, `() => location.href`))
	wantEqual(t, "the view, from its address", table(), "JP 10 100|US 10 100")
	b.Click("The Druid queries behind this view")
	var groups []struct{ Event map[string]any }
	check(t, s.API.Do(s.ctx, http.MethodPost, "/druid/v2", []byte(browser.Eval[string](b, `() => document.querySelectorAll("pre")[1].innerText`)), &groups))
	shown, _ := json.Marshal(groups)
	wantText(t, string(shown), `"count()":10,"country":"JP","sum(revenue)":100`)

	b.Follow("Audiences")
	b.Follow("Upload a list")
	b.Fill("Audience", "mailing")
	b.Attach(s.file("list.csv", "name,Customer\na,u1\nb,u2\nc,u2\nd,007\n"))
	b.Follow("Upload")
	b.See("The audience was left as it was", "user_id")
	b.Attach(s.Dir + "/list.csv")
	b.Fill("Column with the ids", "customer")
	b.Follow("Upload")
	b.See("mailing has 3 users", "4 of 4 ids")
	b.Audit("uploaded")
	b.Follow("Open the audience")
	wantText(t, b.Fetch("Export"), "user_id\n", "u1\n", "u2\n", "007\n")
	b.Follow("Replace the list")
	b.Fill("Or paste the ids, one on each line", "u9\n")
	b.Follow("Upload")
	b.See("mailing has 1 user")
	wantText(t, s.run("audiences", "export", "mailing"), `"u9"`)
}

func TestConsoleKeepsBothOfTwoEdits(t *testing.T) {
	s, one := inBrowser(t)
	s.apply(`experiments: [{name: e, status: draft, tuning: 77, forced: {a: [tester]}, cohort: "age>40&&did('x')", variants: [{name: a}, {name: b}]}]`)
	two := one.Another()
	for _, b := range []*browser.Tab{one, two} {
		b.Go(s.API.URL + "/console/experiments/e/edit")
	}
	two.Front()
	two.Fill("Traffic", "30")
	two.Fill("Layer", "theirs")
	two.Follow("Save")
	one.Front()
	one.Fill("Description", "Mine")
	one.Fill("Layer", "mine")
	one.Follow("Save")
	one.See("Not saved: admin changed this", "You both changed layer")
	one.Audit("conflict")
	wantText(t, s.run("get", "experiment", "e"), "layer: theirs")
	wantEqual(t, "their traffic, in my form", one.Value("Traffic"), "30")
	one.Follow("Edit as YAML")
	one.Fill("YAML", strings.Replace(one.Value("YAML"), "tuning: 77", "tuning: 78", 1))
	one.Follow("Back to the form")
	one.Follow("Save")
	wantText(t, s.run("get", "experiment", "e"), "layer: mine", "traffic: 30", "description: Mine", "tuning: 78", "tester", "age>40&&did('x')")
}

func TestConsoleWorksByKeyboard(t *testing.T) {
	s, b := inBrowser(t)
	enter := func(name string) {
		b.TabTo(name)
		b.Leave(func() { b.Press(kb.Enter) })
	}
	b.Follow("Sign out")
	b.Audit("sign-in")
	b.TabTo("Key")
	b.Leave(func() { b.Press(s.API.Key + kb.Enter) })
	enter("Remote config")
	enter("New flag")
	b.TabTo("Name")
	b.Press("dark")
	b.TabTo("Add an override")
	b.Press(kb.Enter)
	b.See("To this share")
	b.TabTo("To this share")
	b.Leave(func() { b.Press("25" + kb.Enter) })
	enter("Kill")
	wantText(t, s.run("get", "flag", "dark"), "rollout: 25", "value: true", "killed: true")
	b.TabTo("Delete")
	b.Press(kb.Enter + kb.Tab)
	b.Leave(func() { b.Press(kb.Enter) })
	b.See("No flags yet")
}
