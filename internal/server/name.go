package server

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"regexp"

	"github.com/zeebo/xxh3"
)

var notInNames = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

// name is how Kafka, status and the log know this process: its host, its port, and
// a hash that sets it apart from others there. A restart keeps it.
func (s *server) name() string {
	host, _ := os.Hostname() // The rest tells processes apart without it.
	_, port, _ := net.SplitHostPort(s.config.Listen)
	place := notInNames.ReplaceAllString(fmt.Sprintf("%.100s-%s", cmp.Or(host, "splitfold"), port), "-")
	return fmt.Sprintf("%s-%06x", place, xxh3.HashString(host+"\n"+s.dir.Path+"\n"+s.config.Listen)>>40)
}
