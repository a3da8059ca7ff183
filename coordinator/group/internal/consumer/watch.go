package consumer

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

// watch is a pattern, and as much of its subscriber as decides what it matches.
//
// Kafka judges all of a group's patterns by whichever member's heartbeat has them resolved.
// Here each member is judged for itself.
type watch struct {
	pattern string
	// client is zero unless ACLs are enforced.
	client access.Client
}

func (p profile) watch() watch {
	if p.pattern == "" || p.client.Principal == "" {
		return watch{pattern: p.pattern}
	}
	return watch{p.pattern, access.NewClient(p.client.Principal, strings.TrimPrefix(p.client.Host, "/"))}
}

// visible returns the topics that a pattern matches, and its subscriber may describe.
func (g *Group) visible(w watch, c *catalog.Catalog) []string {
	matched := g.matches(w.pattern, c)
	if g.settings.Authorizer == nil {
		return matched
	}
	return slices.DeleteFunc(slices.Clone(matched), func(name string) bool {
		return !g.settings.Authorizer.Allows(c.ACLs, w.client, access.Describe, access.Topic(name))
	})
}

// hashWatches changes when an ACL gives a member a topic or takes one away, though other
// members keep it among the group's. It is 0 unless ACLs are enforced.
func (g *Group) hashWatches(c *catalog.Catalog) (sum int64) {
	if g.settings.Authorizer == nil {
		return 0
	}
	for w := range g.byPattern {
		if w.pattern == "" {
			continue
		}
		hash := fnv.New64a()
		fmt.Fprintln(hash, w.pattern, string(w.client.Principal), w.client.Host, slices.Sorted(slices.Values(g.visible(w, c))))
		sum += int64(hash.Sum64())
	}
	return sum
}
