package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// policy lets a page of ours load only our own files, run no inline script, turn no string
// into markup, and be framed by nobody.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func withPolicy(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	}
}

// guard keeps out the pages of other sites, which a user's browser would carry past any firewall.
type guard struct {
	names   []string
	origins http.CrossOriginProtection
}

func newGuard(names []string) *guard {
	machine, _ := os.Hostname() // A machine with no name is reached by the others.
	g := &guard{}
	for _, name := range append([]string{"localhost", machine}, names...) {
		g.names = append(g.names, hostName(name))
	}
	return g
}

func hostName(address string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: address}).Hostname(), "."))
}

// knows stops DNS rebinding: a site that points its own name at this port is of the same
// origin in a browser's eyes, and only the Host header gives it away.
func (g *guard) knows(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || strings.HasSuffix(name, ".localhost") || slices.Contains(g.names, name)
}

func (g *guard) everyone(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if name := hostName(r.Host); !g.knows(name) {
			fail(w, refusal{http.StatusMisdirectedRequest, fmt.Sprintf(
				"this port does not go by the name %.255q; use its IP address, or give that name to --http-name", name)})
		} else if g.origins.Check(r) != nil || fetchedByAnotherSite(r) {
			fail(w, refusal{http.StatusForbidden, "the request came from another site's page; open the console itself"})
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// fetchedByAnotherSite spares the cluster the work of an answer that the browser would withhold.
// A link to the console is welcome.
func fetchedByAnotherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	link := r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
	return (site == "cross-site" || site == "same-site") && !link
}

// browsers lets a scraper in by any name. A browser adds Accept-Language to every request,
// and a page can change that header but not remove it.
func (g *guard) browsers(next http.Handler) http.HandlerFunc {
	guarded := g.everyone(next)
	return func(w http.ResponseWriter, r *http.Request) {
		if len(r.Header.Values("Accept-Language")) > 0 {
			guarded(w, r)
			return
		}
		next.ServeHTTP(w, r)
	}
}
