package api

import (
	"net/http"
	"strings"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/keys"
)

// Counted has the requests of another handler, the console's, count against MaxRequests.
func (a *API) Counted(pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer a.underWay.Add(-1)
		if a.underWay.Add(1) > int64(a.MaxRequests) {
			w.Header().Set("Retry-After", "1")
			http.Error(w, errCrowded.Error(), http.StatusServiceUnavailable)
			return
		}
		pages.ServeHTTP(w, r)
	})
}

// Charge counts such a request against its key's rate, and up to most bytes of its body against the budget.
func (a *API) Charge(r *http.Request, caller keys.Caller, most int64) (release func(), _ error) {
	claim := &budget.Claim{Budget: a.Memory}
	if r.ContentLength >= 0 {
		most = min(most, r.ContentLength)
	}
	if err := a.checkRate(caller); err != nil || most <= smallBody {
		return claim.Release, err
	}
	return claim.Release, claim.Await(r.Context(), most, trustedShare)
}

// Encrypted reports whether a request came over TLS, to this server or to a proxy that says so. A caller
// who lies about that only gets a stricter cookie, or a link to HTTPS.
func Encrypted(r *http.Request) bool {
	return r.TLS != nil || strings.HasPrefix(r.Header.Get("X-Forwarded-Proto"), "https")
}
