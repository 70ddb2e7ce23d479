package schemas

import "github.com/splitfold/splitfold/internal/jsonscan"

// Limits on the properties of an event or an exposure. Each name becomes a column.
const (
	MaxProperties    = 2000
	MaxPropertyBytes = 64 << 10
)

// properties checks an object against those limits. One that is too short to break any is not read.
func (c *checker) properties(raw []byte) []byte {
	if c.object("properties", raw); c.err == nil && len(raw) > MaxTextBytes && c.count(raw, 0) > MaxProperties {
		c.fail("properties has more than %d members, nested ones included", MaxProperties)
	}
	return raw
}

// count returns the number of an object's properties, whose names follow a prefix of some length.
func (c *checker) count(object []byte, prefix int) (n int) {
	for it := jsonscan.Open(object, 0); it.Next(); {
		name := it.Name()
		switch length := prefix + len(name); {
		case length > MaxTextBytes:
			c.fail("a property's name is longer than %d bytes", MaxTextBytes)
		case it.Value[0] == '{' && length <= MaxFlatName:
			n += c.count(it.Value, length+len("."))
		case len(it.Value) > MaxPropertyBytes:
			c.fail("the property %.100q is larger than %d KiB", name, MaxPropertyBytes>>10)
		default:
			n++
		}
	}
	return n
}
