package systemtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/splitfold/splitfold/internal/server"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
)

func deployed(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name))
	check(t, err)
	return string(text)
}

// tool runs a program in a folder, and returns its output.
func tool(t *testing.T, dir, stdin string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir = dir
	out, err := harness.Run(command, stdin)
	if err != nil {
		t.Fatalf("%v: %v%s", args, err, out)
	}
	return out
}

func helmTemplate(t *testing.T, args ...string) string {
	return tool(t, root, "", append([]string{".tools/deploy/bin/helm", "template", "test", "deploy/helm/splitfold", "--kube-version", "1.31.0"}, args...)...)
}

func TestDashboardAndAlertsUseOnlyWhatIsExported(t *testing.T) {
	t.Parallel()
	authority, err := harness.NewAuthority(t.TempDir())
	check(t, err)
	s := newInstallation(t, nil)
	s.startWithTLS(authority)
	s.apply(doorExperiment)
	check(t, s.API.Do(s.ctx, http.MethodPost, "/v1/assign", []byte(`{"user_id":"u"}`), nil))
	s.post(schemas.Event, oneEvent)
	s.sync()
	s.awaitMetric("freshness_seconds", is(0))
	exported := s.scrape()

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(deployed(t, "deploy/monitoring/dashboard.json")), &dashboard))
	queries := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries += fmt.Sprintf("  - record: panel:%d\n    expr: >-\n      %s\n", len(queries), strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	used := queries + deployed(t, "deploy/monitoring/alerts.yaml") + deployed(t, "deploy/helm/splitfold/templates/autoscaling.yaml")
	selectors := regexp.MustCompile(`\b((?:splitfold|process|go)_[a-z_]+)(\{[^}]*)?`).FindAllStringSubmatch(used, -1)
	if len(selectors) < 50 {
		t.Fatalf("only %d uses of metrics were found", len(selectors))
	}
	for _, selector := range selectors {
		series := strings.Join(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(exported, -1), "\n")
		if series == "" {
			t.Errorf("%s is not exported", selector[1])
		}
		// A label must exist, and so must a value that is asked for exactly.
		for _, label := range regexp.MustCompile(`(\w+)=("[^"]*")?`).FindAllStringSubmatch(selector[2], -1) {
			if label[1] != "job" && label[1] != "namespace" && !strings.Contains(series, label[0]) {
				t.Errorf("no series of %s has %s", selector[1], label[0])
			}
		}
	}
	documented := deployed(t, "docs/monitoring.md")
	for _, name := range regexp.MustCompile(`# TYPE splitfold_(\w+)`).FindAllStringSubmatch(exported, -1) {
		if !strings.Contains(documented, "`"+name[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", name[1])
		}
	}
	if full {
		const promtool = ".tools/prometheus/usr/bin/promtool"
		tool(t, root, exported, promtool, "check", "metrics")
		tool(t, root, "", promtool, "check", "rules", s.file("dashboard.yaml", queries))
	}
}

func TestEveryVariableInDeployIsAFlag(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	help := newInstallation(t, nil).run("serve", "--help") + "--admin-key "
	rendered := helmTemplate(t, "--values", "deploy/helm/example.yaml")
	wantText(t, rendered, "kind: ScaledObject", "kind: PodMonitor", "alert: SplitfoldDataLost", "Lag in time", `"https://$(POD_IP):7420"`, `"2147483648"`, `"7730941132"`)
	for _, name := range []string{"Dockerfile", "compose.yaml", "splitfold.service", "splitfold-offline@.service", "helm/splitfold/values.yaml"} {
		rendered += deployed(t, "deploy/"+name)
	}
	for _, variable := range regexp.MustCompile(`SPLITFOLD_(\w+)`).FindAllStringSubmatch(rendered, -1) {
		if !strings.Contains(help, "--"+strings.ReplaceAll(strings.ToLower(variable[1]), "_", "-")+" ") {
			t.Errorf("%s is no flag of serve", variable[0])
		}
	}
}

func TestMaintenanceStopsEveryPodAndRunsAJob(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	rendered := helmTemplate(t, "--values", "deploy/helm/example.yaml", "--set", "maintenance.enabled=true,maintenance.args={reshard,16}")
	wantText(t, rendered, "kind: Job", `args: ["reshard","16"]`)
	wantEqual(t, "Deployments without pods", strings.Count(rendered, "replicas: 0\n"), len(server.Roles()))
	wantEqual(t, "scalers", strings.Count(rendered, "ScaledObject"), 0)
	wantEqual(t, "pods that know the warehouse", strings.Count(rendered, "SPLITFOLD_WAREHOUSE"), len(server.Roles())+1)
}

// With the log in text, a start prints a link that signs in as admin.
func TestAllThatIsShippedLogsJSON(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Dockerfile", "splitfold.service"} {
		wantText(t, deployed(t, "deploy/"+name), "SPLITFOLD_LOG_FORMAT=json")
	}
	wantEqual(t, "Compose overrides the image", strings.Contains(deployed(t, "deploy/compose.yaml"), "LOG_FORMAT"), false)
	wantText(t, deployed(t, "deploy/helm/splitfold/templates/_helpers.tpl"), `"log-format" "json"`)
}

// Each Deployment's variables start a process, with folders and ports of the test's own.
func TestTheChartsProcessesWorkTogether(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	documents := yaml.NewDecoder(strings.NewReader(helmTemplate(t, "--set",
		"image.repository=r,image.tag=t,secret=s,bucket=s3://b/b,warehouse=s3://b/w,kafka.brokers={"+apacheKafka.Address+"},settings.query-memory=2147483648")))
	base, byRole := newInstallation(t, apacheKafka), map[string]*installation{}
	for {
		var object struct {
			Spec struct {
				Template struct {
					Spec struct {
						Containers []struct {
							Env []struct{ Name, Value string }
						}
					}
				}
			}
		}
		if err := documents.Decode(&object); errors.Is(err, io.EOF) {
			break
		} else if check(t, err); object.Spec.Template.Spec.Containers == nil {
			continue
		}
		s := adopt(t, base.Peer(t.TempDir()))
		for _, variable := range object.Spec.Template.Spec.Containers[0].Env {
			if variable.Name == "SPLITFOLD_ROLES" {
				byRole[variable.Value] = s
			}
			if variable.Name != "SPLITFOLD_ADVERTISE" {
				s.Env = append(s.Env, variable.Name+"="+variable.Value)
			}
		}
		s.start()
	}
	for _, role := range server.Roles() {
		wantText(t, byRole[role].scrape(), fmt.Sprintf("roles=%q", role), "splitfold_ready 1")
	}
	front := byRole[server.RoleAPI]
	front.post(schemas.Event, oneEvent)
	front.wantEvents(1)
	wantEqual(t, "processes", len(front.status().Processes), len(server.Roles()))
}

func TestTheSystemdUnit(t *testing.T) {
	needFullSuite(t)
	if runtime.GOOS != "linux" {
		t.Skip("systemd is Linux's")
	}
	t.Parallel()
	s := newInstallation(t, nil)
	for shipped, name := range map[string]string{"splitfold.service": "splitfold.service", "splitfold-offline@.service": `splitfold-offline@reshard\x2016.service`} {
		unit := s.file(name, strings.Replace(deployed(t, "deploy/"+shipped), "/usr/local/bin/splitfold", binary, 1))
		// It only warns of a setting that it does not know.
		if out, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", unit).CombinedOutput(); err != nil || strings.Contains(string(out), "splitfold") {
			t.Errorf("%v: %s", err, out)
		}
	}
}

// wantDemo runs a binary that was installed, with an empty home and far from the checkout.
func wantDemo(t *testing.T, program string) {
	t.Helper()
	home := t.TempDir()
	out := tool(t, home, "", "env", "-i", "HOME="+home, program, "demo", "--duration", "2s", "--listen", "127.0.0.1:0")
	wantText(t, out, "Splitfold is ready", "VERDICT", "checkout")
}

func TestTheDemoRunsFromAnArchive(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	dist, platform := t.TempDir(), runtime.GOOS+"/"+runtime.GOARCH
	// -trimpath, or another Go, would compile every dependency again.
	tool(t, root, "", "make", "dist", "DIST="+dist, "DIST_FLAGS=", "RELEASE_GO=local", "VERSION=v9.8.7", "PLATFORMS="+platform)
	name := "splitfold_v9.8.7_" + strings.Replace(platform, "/", "_", 1)
	wantText(t, tool(t, dist, "", "shasum", "--check", "SHA256SUMS"), name+".tar.gz: OK")
	listed := strings.Fields(tool(t, dist, "", "tar", "-xvzf", name+".tar.gz"))
	for _, file := range []string{"README.md", "examples/checkout.yaml", "deploy/splitfold.service", "deploy/helm/splitfold/monitoring/alerts.yaml"} {
		wantEqual(t, "the archive has "+file, slices.Contains(listed, name+"/"+file), true)
	}
	program := filepath.Join(dist, name, "splitfold")
	wantText(t, tool(t, dist, "", program, "version"), "splitfold v9.8.7", platform)
	wantDemo(t, program)
}

func TestTheDemoRunsFromAClone(t *testing.T) {
	needFullSuite(t)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	t.Parallel()
	clone := t.TempDir()
	tool(t, clone, "", "git", "clone", "--quiet", "--depth", "1", "file://"+root, ".")
	tool(t, clone, "", "make", "build")
	wantDemo(t, filepath.Join(clone, "bin", "splitfold"))
}
