package workload

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/schemas"
)

// Each user is on some lists and in some experiments, and in the experiment 0.
const listsEach, experimentsEach, metrics = 10, 10, 50

// Installation is the size of an installation. A fifth of its audiences are rules, and the rest lists.
type Installation struct{ Experiments, Audiences, Users int }

// Definitions returns its metrics, audiences and experiments.
func (w Installation) Definitions() []byte {
	var d bytes.Buffer
	d.WriteString("metrics:\n")
	for i := range metrics {
		fmt.Fprintf(&d, "- {name: metric-%d, kind: sum, event: purchase, value: revenue, where: 'revenue > %[1]d'}\n", i)
	}
	d.WriteString("audiences:\n")
	for i := range w.Audiences {
		if fmt.Fprintf(&d, "- {name: audience-%04d, description: One of many audiences", i); i%5 == 0 {
			fmt.Fprintf(&d, `, where: 'age > %d and audience("audience-%04d")'`, 20+i%40, i+1)
		}
		d.WriteString("}\n")
	}
	d.WriteString("experiments:\n")
	for i := range w.Experiments {
		fmt.Fprintf(&d, "- {name: experiment-%03d, description: One of many experiments, cohort: 'age > 17 or audience(\"audience-%04[1]d\")', "+
			"variants: [{name: a}, {name: b}], metrics: {primary: [metric-%d], secondary: [metric-%d, metric-%d]}}\n", i, i%metrics, (i+1)%metrics, (i+2)%metrics)
	}
	return d.Bytes()
}

// Load applies the definitions, and spreads the users over the last two weeks.
func (w Installation) Load(ctx context.Context, server *client.Client) error {
	if _, err := server.Apply(ctx, w.Definitions(), false); err != nil {
		return err
	}
	const span = 14 * 24 * 3600
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now().Unix()-span
	var bodies [schemas.Profile + 1]bytes.Buffer
	for user := range w.Users {
		at, country := start+int64(user)*span/int64(w.Users), []string{"US", "DE", "JP", "BR"}[random.IntN(4)]
		fmt.Fprintf(&bodies[schemas.Profile], `{"user_id":"u%d","set":{"age":%d,"country":%q},"add":["audience-0001"`, user, 18+random.IntN(50), country)
		for range listsEach - 1 {
			fmt.Fprintf(&bodies[schemas.Profile], `,"audience-%04d"`, 5*random.IntN(w.Audiences/5)+1+random.IntN(4))
		}
		bodies[schemas.Profile].WriteString("]}\n")
		for i, first := 0, random.IntN(w.Experiments); i < experimentsEach; i++ {
			fmt.Fprintf(&bodies[schemas.Exposure], `{"user_id":"u%d","experiment":"experiment-%03d","variant":"%c","time":%d,"properties":{"country":%q}}`+"\n",
				user, min(i, 1)*(1+(first+i)%(w.Experiments-1)), 'a'+random.IntN(2), at, country)
			fmt.Fprintf(&bodies[schemas.Event], `{"user_id":"u%d","event":%q,"time":%d,"properties":{"country":%q,"revenue":%d}}`+"\n",
				user, []string{"purchase", "visit", "visit"}[random.IntN(3)], at+int64(i), country, random.IntN(100))
		}
		for kind := 0; (user%2000 == 0 || user == w.Users-1) && kind < len(bodies); kind++ {
			if receipt, err := server.Send(ctx, schemas.Kind(kind), bodies[kind].Bytes()); err != nil || len(receipt.Rejected) > 0 {
				return fmt.Errorf("sending %v: %v: %w", schemas.Kind(kind), receipt, err)
			}
			bodies[kind].Reset()
		}
	}
	return server.Sync(ctx, true)
}
