// Package release says which release of Splitfold this is.
package release

import (
	"cmp"
	"runtime/debug"
)

// version is set by the linker in make dist.
var version string

// Version returns the release's name, or else what Go knows of the source.
func Version() string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(version, built, "(devel)")
}
