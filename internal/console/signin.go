package console

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/console/session"
	"github.com/splitfold/splitfold/internal/keys"
)

func (c *Console) caller(r *http.Request) (keys.Caller, bool) {
	cookie, err := r.Cookie(c.Sessions.Cookie)
	if err != nil {
		return keys.Caller{}, false
	}
	return c.Sessions.Caller(r.Context(), cookie.Value)
}

// setSession removes the cookie if the session is empty.
func (c *Console) setSession(w http.ResponseWriter, r *http.Request, ticket, next string) {
	cookie := &http.Cookie{
		Name: c.Sessions.Cookie, Value: ticket, Path: "/", MaxAge: int(session.Life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: api.Encrypted(r),
	}
	if ticket == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

// local returns the path and query of a URL if that is one of the console's, and else its home.
func local(text string) string {
	u, err := url.Parse(text)
	if err != nil || !strings.HasPrefix(path.Clean(u.Path), root+"/") || !strings.HasPrefix(u.EscapedPath(), root+"/") {
		return root + "/"
	}
	return strings.TrimSuffix(u.EscapedPath()+"?"+u.RawQuery, "?")
}

// returnPath is the page to come back to: the one asked for, or the one that posted a form.
func returnPath(r *http.Request) string {
	if r.Method == http.MethodGet {
		return local(r.URL.RequestURI())
	}
	return local(r.Referer())
}

func signInPage(status int, next string, err error) *page {
	data := map[string]string{"Next": next}
	if err != nil {
		data["Error"] = sentence(err.Error())
	}
	return &page{Template: "signin", Title: "Sign in", Status: status, Data: data}
}

func (c *Console) front(w http.ResponseWriter, r *http.Request) {
	if _, signedIn := c.caller(r); signedIn {
		http.Redirect(w, r, root+"/", http.StatusSeeOther)
	} else {
		c.write(w, signInPage(http.StatusOK, "", nil))
	}
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
	ticket, err := c.Sessions.SignIn(strings.TrimSpace(r.PostFormValue("key")))
	switch next := local(r.PostFormValue("next")); {
	case errors.Is(err, session.ErrRole):
		c.write(w, signInPage(http.StatusForbidden, next, err))
	case err != nil:
		c.write(w, signInPage(http.StatusUnauthorized, next, err))
	default:
		c.setSession(w, r, ticket, next)
	}
}

func (c *Console) enter(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodHead { // A look at the link must not spend it.
		return
	}
	ticket, err := c.Sessions.Redeem(r.Context(), r.PathValue("ticket"))
	switch _, signedIn := c.caller(r); {
	case err == nil:
		c.setSession(w, r, ticket, root+"/")
	case signedIn:
		c.front(w, r)
	case errors.Is(err, session.ErrLink):
		c.write(w, signInPage(http.StatusUnauthorized, "", err))
	default:
		c.write(w, c.problem(r, err))
	}
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request) {
	if cookie, err := r.Cookie(c.Sessions.Cookie); err == nil {
		if err := c.Sessions.SignOut(r.Context(), cookie.Value); err != nil {
			c.Log.Warn("a session was ended only in its browser", "error", err)
		}
	}
	c.setSession(w, r, "", "/")
}
