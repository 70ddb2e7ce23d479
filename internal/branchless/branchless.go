// Package branchless serves loops over rows, in which a branch would be taken at random.
package branchless

// OneIf returns 1 or 0, and compiles to no branch.
func OneIf(condition bool) (one int) {
	if condition {
		one = 1
	}
	return one
}
