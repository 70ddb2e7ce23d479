package systemtest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/cli"
	"github.com/splitfold/splitfold/internal/explore"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/spec"
	"github.com/splitfold/splitfold/systemtest/manual"
)

func readManual(t *testing.T) manual.Pages {
	pages, err := manual.Read(root)
	check(t, err)
	return pages
}

func TestDocsLinkToWhatIsThere(t *testing.T) {
	pages, listed := readManual(t), map[string]bool{manual.Readme: true}
	sourcePath := regexp.MustCompile(`^(internal|processors|sinks|schemas|topics|sdk|deploy|examples|systemtest|bench)/[\w./-]+$`)
	for name, page := range pages {
		for _, link := range page.Links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			file = filepath.Join(filepath.Dir(name), cmp.Or(file, filepath.Base(name)))
			listed[file] = listed[file] || name == manual.Readme
			if _, err := os.Stat(filepath.Join(root, file)); err != nil || (anchor != "" && !slices.Contains(pages[file].Anchors, anchor)) {
				t.Errorf("%s: the link %s leads nowhere", name, link)
			}
		}
		for _, span := range page.Spans {
			if _, err := os.Stat(filepath.Join(root, span)); err != nil && sourcePath.MatchString(span) {
				t.Errorf("%s: there is no %s", name, span)
			}
		}
	}
	for name := range pages {
		if !listed[name] {
			t.Errorf("the README does not list %s", name)
		}
	}
}

// callsIn returns the words of each command of a script. A word with quotes or a variable is empty.
func callsIn(t *testing.T, script string) (calls [][]string) {
	syntax.Walk(parseShell(t, script), func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			words := make([]string, len(call.Args))
			for i, word := range call.Args {
				words[i] = word.Lit()
			}
			calls = append(calls, words)
		}
		return true
	})
	return calls
}

func parseShell(t *testing.T, script string) *syntax.File {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, script)
	}
	return file
}

// namedCalls returns the commands of a page, in its scripts and in its sentences.
func namedCalls(t *testing.T, page manual.Page) (calls [][]string) {
	for _, span := range page.Spans {
		calls = append(calls, strings.Fields(span))
	}
	for _, b := range page.Blocks {
		if b.Language == "sh" {
			calls = append(calls, callsIn(t, b.Text)...)
		}
	}
	return calls
}

var flagName = regexp.MustCompile(`(?:^|[ \[])--([a-z][a-z-]*)`)

func TestDocsNameRealCommandsAndFlags(t *testing.T) {
	pages, program := readManual(t), cli.Root()
	flags, mentioned := map[string]bool{}, map[string]bool{}
	var collect func(*cobra.Command)
	collect = func(command *cobra.Command) {
		command.InitDefaultHelpFlag()
		command.Flags().VisitAll(func(f *pflag.Flag) { flags[f.Name] = true })
		for _, under := range command.Commands() {
			collect(under)
		}
	}
	collect(program)
	for name, page := range pages {
		for _, words := range namedCalls(t, page) {
			text := strings.Join(words, " ")
			known := func(flag string) bool { return flags[flag] }
			switch {
			case len(words) > 1 && filepath.Base(words[0]) == "splitfold":
				command, rest, err := program.Find(words[1:])
				if err != nil || (command.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-")) {
					t.Errorf("%s: %s is no command", name, text)
				}
				known = func(flag string) bool { return command.Flags().Lookup(flag) != nil }
			case !strings.HasPrefix(text, "--") || name == "docs/performance.md": // That has the flags of peers too.
				continue
			}
			for _, flag := range flagName.FindAllStringSubmatch(text, -1) {
				if mentioned[flag[1]] = true; !known(flag[1]) {
					t.Errorf("%s: in %s, there is no flag --%s", name, text, flag[1])
				}
			}
		}
	}
	serve, _, err := program.Find([]string{"serve"})
	check(t, err)
	serve.Flags().VisitAll(func(f *pflag.Flag) {
		if !mentioned[f.Name] {
			t.Errorf("no page has the flag --%s of serve", f.Name)
		}
	})
}

func TestDocsNameRealVariables(t *testing.T) {
	serve, _, err := cli.Root().Find([]string{"serve"})
	check(t, err)
	variables := []string{"URL", "KEY", "ADMIN_KEY", "TEST_SEED", "SCREENSHOTS"}
	serve.Flags().VisitAll(func(f *pflag.Flag) {
		variables = append(variables, strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_")))
	})
	for name, page := range readManual(t) {
		for _, variable := range regexp.MustCompile(`SPLITFOLD_([A-Z_]+)`).FindAllStringSubmatch(page.Text, -1) {
			if !slices.Contains(variables, variable[1]) {
				t.Errorf("%s: nothing reads %s", name, variable[0])
			}
		}
	}
}

func TestDocsNameRealMakeTargets(t *testing.T) {
	rules := tool(t, root, "", "make", "--print-data-base", "--dry-run", "clean")
	for name, page := range readManual(t) {
		for _, words := range namedCalls(t, page) {
			if len(words) > 1 && words[0] == "make" && words[1] == strings.ToLower(words[1]) && !strings.Contains(rules, "\n"+words[1]+":") {
				t.Errorf("%s: there is no make %s", name, words[1])
			}
		}
	}
}

var optionalPart = regexp.MustCompile(`\[([^\[\]]*)\]`)

// spellings returns a route with and without each part in square brackets.
func spellings(route string) []string {
	at := optionalPart.FindStringSubmatchIndex(route)
	if at == nil {
		return []string{route}
	}
	return append(spellings(route[:at[0]]+route[at[1]:]), spellings(route[:at[0]]+route[at[2]:at[3]]+route[at[1]:])...)
}

func TestDocsNameRealRoutes(t *testing.T) {
	mux, operations, documented := http.NewServeMux(), map[string]spec.Operation{}, map[string]bool{}
	for _, o := range api.Operations() {
		operations[o.Method+" "+o.Path] = o
		mux.Handle(o.Method+" "+o.Path, http.NotFoundHandler())
	}
	routeSpan := regexp.MustCompile(`^(?:(GET|POST|DELETE) )?(/(?:v1|druid|ofrep|status|metrics|healthz|readyz)\S*)$`)
	// find notes the operations that a route stands for. Without a method, it stands for any.
	find := func(method, route string) (found bool) {
		address, err := url.Parse(route)
		check(t, err)
		for _, method := range strings.Fields(cmp.Or(method, "GET POST DELETE")) {
			_, pattern := mux.Handler(&http.Request{Method: method, URL: address})
			o, known := operations[pattern]
			for parameter := range address.Query() {
				known = known && regexp.MustCompile(`\b`+parameter+`\b`).MatchString(o.Query)
			}
			found, documented[o.Path] = found || known, true
		}
		return found
	}
	for name, page := range readManual(t) {
		for _, span := range page.Spans {
			if parts := routeSpan.FindStringSubmatch(span); parts != nil {
				for _, route := range spellings(parts[2]) {
					if !find(parts[1], route) {
						t.Errorf("%s: in %s, %s is no route, or has no such parameter", name, span, route)
					}
				}
			}
		}
	}
	for pattern, o := range operations {
		if short := len(o.Path) == len("/v1/t"); !documented[o.Path] && !short {
			t.Errorf("no page has %s", pattern)
		}
	}
}

func TestDocsShowValidExpressionsAndJSON(t *testing.T) {
	pages := readManual(t)
	expressions := slices.Concat(pages["docs/definitions.md"].Column("Example"), pages["docs/audiences.md"].Column("Condition"))
	wantEqual(t, "expressions were found", len(expressions) > 15, true)
	for _, expression := range expressions {
		if _, err := filter.ParseCohort(expression); err != nil {
			t.Errorf("%s: %v", expression, err)
		}
	}
	for name, page := range pages {
		for _, b := range page.Blocks {
			if b.Language == "json" && !json.Valid([]byte(b.Text)) {
				t.Errorf("%s: this is not JSON:\n%s", name, b.Text)
			} else if text, ok := strings.CutPrefix(b.Text, "/console/explore?"); ok {
				parameters, err := url.ParseQuery(strings.TrimSpace(text))
				check(t, err)
				view, err := explore.Parse(parameters)
				check(t, err)
				wantEqual(t, "the view of "+text, view.Query().Encode(), parameters.Encode())
			}
		}
	}
}
