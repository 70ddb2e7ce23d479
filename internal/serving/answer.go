package serving

import (
	"strconv"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/jsonscan"
)

// AppendAnswer appends the JSON that answers an assignment call.
func (c *Call) AppendAnswer(b []byte) []byte {
	b = append(b, `{"assignments":{`...)
	for i := range c.Outcomes {
		o := &c.Outcomes[i]
		if !o.Served() {
			continue
		}
		b = jsonscan.AppendQuote(append(jsonscan.AppendName(b, o.Name), `{"variant":`...), o.VariantName())
		b = append(append(b, `,"config":`...), o.Configs[o.Decision.Variant]...)
		if o.Reason != assign.Assigned {
			b = jsonscan.AppendQuote(append(b, `,"reason":`...), o.Reason.String())
		} else if o.Decision.Phase > 0 { // For a caller that logs the exposure itself.
			b = strconv.AppendUint(append(b, `,"phase":`...), uint64(o.Decision.Phase), 10)
		}
		b = append(b, '}')
	}
	if len(c.Plan.Flags) > 0 && !c.NoFlags {
		b = append(b, `},"flags":{`...)
		for _, f := range c.Plan.Flags {
			b = append(jsonscan.AppendName(b, f.Name), c.Resolve(f).Value...)
		}
	}
	b = append(c.appendToken(append(b, `},"token":"`...)), '"')
	if _, away := c.AskedProfiles(); c.Incomplete || away {
		b = append(b, `,"incomplete":true`...)
	}
	return append(b, "}\n"...)
}
