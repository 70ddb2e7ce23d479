package systemtest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/splitfold/splitfold/systemtest/browser"
)

func TestConsoleSteersOnlyWhatWasSeen(t *testing.T) {
	s, b := inBrowser(t)
	s.apply(`experiments: [{name: e, variants: [{name: a}, {name: b}], ramp: [{at: "2020-01-01T00:00:00Z", traffic: 5}, {at: "2021-01-01T00:00:00Z", traffic: 20}]}]`)
	steer := func(action string) {
		check(t, s.API.Do(s.ctx, http.MethodPost, "/v1/experiments/e/actions", []byte(action), nil))
	}
	b.Go(s.API.URL + "/console/new/experiments?from=e")
	wantEqual(t, "the traffic of a copy", b.Value("Traffic"), "5")

	b.Go(s.API.URL + "/console/experiments/e/history")
	b.Click("Ship")
	b.See("beat", "the control")
	steer(`{"action":"ramp","traffic":35}`)
	b.See("35")
	b.Press(kb.Escape)
	browser.Eval[bool](b, `() => { if (document.getElementById("traffic").value !== "35") throw new Error("the dialog has old traffic"); return true }`)

	b.Click("Stop")
	steer(`{"action":"ship","variant":"b"}`)
	b.See("shipped b")
	b.Follow("Stop the experiment")
	b.See("Nothing was done")
	wantText(t, s.run("get", "experiment", "e"), "winner: b")
}

func TestConsoleFormsLoseNothing(t *testing.T) {
	s, b := inBrowser(t)
	s.apply(`flags: [{name: f, type: string, default: "\none\r\ntwo\rthree\n", rules: [{value: "a\nb", rollout: 10}]}]`)
	before := s.run("get")
	b.Go(s.API.URL + "/console/flags/f/edit")
	b.Follow("Save")
	wantEqual(t, "a flag with line breaks, saved as it was", s.run("get"), before)

	s.apply(`audiences: [{name: x, where: "a == 1 and b == 2 and c == 3 and d == 4"}]`)
	b.Go(s.API.URL + "/console/audiences/x/edit")
	// Two clicks and some typing, all before any answer.
	browser.Eval[bool](b, `() => {
		const remove = document.querySelector('[value="remove where.0"]');
		remove.click();
		remove.click();
		return Promise.resolve().then(() => Boolean(document.getElementById("f-where.3.value").value = "5"));
	}`)
	b.See("where: b == 2 and c == 3 and d == 5")
	browser.Eval[bool](b, `() => { document.querySelector('[value="remove where.0"]').ariaLabel = "First"; return true }`)
	b.DoubleClick("First", func() { b.See("where: c == 3") })

	other := b.Another()
	other.Go(s.API.URL + "/console/flags")
	other.Follow("Sign out")
	b.Front()
	b.Fill("Description", "Kept")
	b.See("Your session has ended")
	b.Click("Save")
	b.Audit("signed-out")
	other.Front()
	other.Go(strings.TrimSpace(s.run("console")))
	b.Front()
	b.Follow("Save")
	wantText(t, s.run("get", "audience", "x"), "description: Kept", "where: c == 3 and d == 5")
}
