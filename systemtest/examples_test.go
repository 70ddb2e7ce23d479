package systemtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"

	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/systemtest/manual"
)

// The README's steps are followed before every page, but for those that build the program and start it.
func TestDocsExamplesRun(t *testing.T) {
	t.Parallel()
	pages := readManual(t)
	if _, err := exec.LookPath("curl"); err != nil && !full {
		t.Skip("the examples need curl")
	}
	for name, page := range pages {
		blocks := runnable(t, page)
		if len(blocks) == 0 || name == "docs/performance.md" { // Its commands are benchmarks.
			continue
		}
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			r := newNewcomer(t, blocks)
			if name != manual.Readme {
				r.follow(runnable(t, pages[manual.Readme]))
			}
			if name == "docs/backup.md" {
				r.stop()
			}
			r.follow(blocks)
			routes := page.Column("Route")
			for i := 0; name == "docs/records.md" && i < len(routes); i++ {
				method, path, _ := strings.Cut(routes[i], " ")
				wantEqual(t, "the example of "+path, r.call(method, path, r.API.Key, page.Column("Example")[i]).figures["accepted"], any(1.0))
			}
			if name == manual.Readme {
				wantText(t, r.printed.String(), `"accepted":1`)
				r.sync()
				wantEqual(t, "events", r.status().Stored.Events, 401)
			}
		})
	}
}

// runnable leaves out the blocks that only show something, and those that build or install.
func runnable(t *testing.T, page manual.Page) []manual.Block {
	return slices.DeleteFunc(slices.Clone(page.Blocks), func(b manual.Block) bool {
		if b.Language == "sh" {
			return slices.ContainsFunc(callsIn(t, b.Text), func(words []string) bool {
				return slices.Contains([]string{"make", "sudo", "docker", "kubectl", "helm"}, words[0])
			})
		}
		return !b.Output && !slices.Contains([]string{"yaml", "go", "python"}, b.Language)
	})
}

// newcomer has a server, and a shell in a folder that looks like a clone after make build.
type newcomer struct {
	*installation
	shell   *interp.Runner
	printed bytes.Buffer
	// places turns those that examples name into the test's own. s3 is where its S3 buckets go.
	places []string
	s3     string
	// served holds the servers that the current block has started.
	served []*installation
}

func newNewcomer(t *testing.T, blocks []manual.Block) *newcomer {
	needs := func(pattern string) bool {
		return slices.ContainsFunc(blocks, func(b manual.Block) bool { return regexp.MustCompile(pattern).MatchString(b.Text) })
	}
	if needs(`kcat|duckdb|pydruid|scrape_configs|(?i:brokers)|sources:`) {
		needFullSuite(t)
	}
	r := &newcomer{installation: newInstallation(t, nil)}
	if needs(`sources:`) {
		r.installation = newInstallation(t, apacheKafka)
		r.Flags = append(r.Flags, "--schema-registry", "http://127.0.0.1:0") // The topic has no message to ask it about.
	} else if needs(`(?i)brokers`) {
		r.Prefix = fmt.Sprint("test-", prefixes.Add(1))
		r.places = append(r.places, "kafka:9092", apacheKafka.Address, "kafka-1:9092,kafka-2:9092", apacheKafka.Address)
	}
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Dir, "SPLITFOLD_DATA=" + r.Data, "SPLITFOLD_PREFIX=" + r.Prefix, fmt.Sprint("SPLITFOLD_SHARDS=", shards)}
	if needs(`s3://`) {
		s3, prefix := needS3(t)
		r.s3, r.places = "s3://"+harness.S3Bucket+"/"+prefix, append(r.places, "https://s3.example.com:9000", "http://"+s3.Address)
		env = slices.Concat(env, harness.S3Env(), []string{"AWS_ENDPOINT_URL=http://" + s3.Address, "AWS_REGION=" + harness.S3Region})
	}
	if needs(`postgres://`) {
		db := needPostgres(t)
		r.Flags, r.places = append(r.Flags, db.flags()...), append(r.places, "postgres://splitfold:PASSWORD@db.example.com/analytics", "'"+db.url+"'")
		env = append(env, "SPLITFOLD_POSTGRES="+db.url, "SPLITFOLD_POSTGRES_SCHEMA="+db.schema)
	}
	if needs(`--kafka-sasl`) {
		r.secure()
	}
	r.start()
	r.places = append(r.places, "http://127.0.0.1:7420", r.API.URL, "~/.local/share/splitfold/data", r.Data, "https://example.com/", "http://127.0.0.1:0/",
		"0.0.0.0:7420", "127.0.0.1:0", " /backups/", " "+r.Dir+"/backups/", " /srv/", " "+r.Dir+"/srv/", " /tmp/", " "+r.Dir+"/tmp/")
	check(t, errors.Join(os.Symlink(filepath.Dir(binary), filepath.Join(r.Dir, "bin")), os.Symlink(filepath.Join(root, "examples"), filepath.Join(r.Dir, "examples"))))
	var err error
	r.shell, err = interp.New(interp.Dir(r.Dir), interp.Env(expand.ListEnviron(append(env, "SPLITFOLD_URL="+r.API.URL)...)),
		interp.Params("-e", "-u", "-o", "pipefail"), interp.StdIO(nil, &r.printed, t.Output()), interp.ExecHandlers(r.intercept))
	check(t, err)
	return r
}

// secure makes the certificates and the login that the examples of TLS name.
func (r *newcomer) secure() {
	const user = "splitfold"
	cert, key, err := kafkaDoors.Authority.Issue("examples", "127.0.0.1")
	check(r.t, err)
	admin := kadm.NewClient(newInstallation(r.t, apacheKafka).kafka())
	altered, err := admin.AlterUserSCRAMs(r.ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "PASSWORD"}})
	check(r.t, errors.Join(err, altered.Error()))
	r.places = append(r.places, "tls.crt", cert, "tls.key", key, "ca.crt", kafkaDoors.Authority.File, "kafka.example.com:9093", kafkaDoors.Login)
}

var (
	s3Bucket = regexp.MustCompile(`s3://([a-z-]+)`)
	// hostName finds those of URLs, and those with a port.
	hostName = regexp.MustCompile(`(?:https?|postgres)://(?:[^@/\s]+@)?([\w.-]+)|([\w.-]+):\d{4,5}\b`)
)

// local returns an example with the test's own places. It runs none that would reach another machine.
func (r *newcomer) local(example string) string {
	example = s3Bucket.ReplaceAllString(strings.NewReplacer(r.places...).Replace(example), r.s3+"/$1")
	for _, host := range hostName.FindAllStringSubmatch(example, -1) {
		if host[1]+host[2] != "127.0.0.1" {
			r.t.Fatalf("no place on loopback stands in for %s, in:\n%s", host[0], example)
		}
	}
	return example
}

func (r *newcomer) follow(blocks []manual.Block) {
	var goFiles []string
	for i, b := range blocks {
		switch {
		case b.Output:
			r.wantOutput(b)
		case b.Language == "sh":
			r.script(r.local(b.Text))
		case b.Language == "go":
			goFiles = append(goFiles, r.file(fmt.Sprint("example", i, ".go"), r.local(b.Text)))
		case b.Language == "python":
			r.script(fmt.Sprintf("%q %q", filepath.Join(root, ".tools/venv/bin/python"), r.file("example.py", r.local(b.Text))))
		case strings.HasPrefix(b.Text, "scrape_configs:"):
			tool(r.t, root, "", ".tools/prometheus/usr/bin/promtool", "check", "config", "--syntax-only", r.file("prometheus.yaml", b.Text))
		default:
			r.run("apply", r.file("example.yaml", r.local(b.Text)))
		}
	}
	if goFiles != nil {
		tool(r.t, root, "", append([]string{"go", "build", "-o", filepath.Join(r.Dir, "example")}, goFiles...)...)
		r.script(`KEY=$KEY ./example`)
		if !regexp.MustCompile(`^(blue|green) 20\n$`).Match(r.printed.Bytes()) {
			r.t.Errorf("the program printed %q", &r.printed)
		}
	}
}

func (r *newcomer) script(text string) {
	r.printed.Reset()
	if err := r.shell.Run(r.ctx, parseShell(r.t, text)); err != nil {
		r.t.Fatalf("%v, in:\n%s\nwhich printed:\n%s", err, text, &r.printed)
	}
	for _, s := range r.served {
		s.stop()
	}
	r.served = nil
}

// duckDB is what the program of that name does with a script, by the library that the tests have.
const duckDB = `import duckdb, sys; print(duckdb.connect(sys.argv[1]).execute(sys.stdin.read()).fetchall())`

// intercept has serve return once it is ready, and has curl and psql fail when their server refuses.
func (r *newcomer) intercept(run interp.ExecHandlerFunc) interp.ExecHandlerFunc {
	return func(ctx context.Context, args []string) error {
		switch {
		case args[0] == "splitfold" && args[1] == "serve":
			return r.serve(interp.HandlerCtx(ctx).Env, args[2:])
		case args[0] == "curl":
			args = append(args, "--fail-with-body", "--silent", "--show-error")
		case args[0] == "psql":
			args = append(args, "--set", "ON_ERROR_STOP=1")
		case args[0] == "duckdb":
			args = []string{filepath.Join(root, ".tools/venv/bin/python"), "-c", duckDB, args[1]}
		}
		return run(ctx, args)
	}
}

// serve starts a server with a data folder of its own, as on another machine.
func (r *newcomer) serve(env expand.Environ, flags []string) error {
	config := harness.Config{Binary: binary, Dir: r.t.TempDir(), Prefix: r.Prefix, Flags: slices.Concat(flags, []string{"--listen", "127.0.0.1:0"})}
	for name := range env.Each {
		if v := env.Get(name); v.Exported && name != "SPLITFOLD_DATA" {
			config.Env = append(config.Env, name+"="+v.String())
		}
	}
	config.Env = append(config.Env, fmt.Sprint("SPLITFOLD_POSTGRES_SCHEMA=example", prefixes.Add(1)))
	s := adopt(r.t, harness.NewServer(config))
	if i := slices.Index(flags, "--data"); i >= 0 {
		s.Data = flags[i+1]
	}
	r.served = append(r.served, s)
	return s.Start(s.ctx)
}

// wantOutput compares a block with what the last script printed.
func (r *newcomer) wantOutput(b manual.Block) {
	if b.Language != "json" {
		wantText(r.t, r.printed.String(), b.Text)
		return
	}
	printed := r.membersOf(r.printed.String())
	for path := range r.membersOf(b.Text) {
		if !printed[path] {
			r.t.Errorf("the page shows %s, which is not in:\n%s", path, &r.printed)
		}
	}
}

// membersOf returns the paths of the members in some JSON texts, and takes all elements of an array as one.
func (r *newcomer) membersOf(texts string) map[string]bool {
	paths := map[string]bool{}
	var add func(path string, value any)
	add = func(path string, value any) {
		switch paths[path] = true; value := value.(type) {
		case map[string]any:
			for name, member := range value {
				add(path+"."+name, member)
			}
		case []any:
			for _, element := range value {
				add(path+"[]", element)
			}
		}
	}
	for decoder := json.NewDecoder(strings.NewReader(texts)); ; {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return paths
		} else if err != nil {
			r.t.Fatalf("%v, in:\n%s", err, texts)
		}
		add("", value)
	}
}
