package web

import (
	"context"
	"net/http"

	"github.com/troupe/troupe/internal/why"
)

// why explains a group, or else a topic's partition.
func (c console) why(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	share(c.memo, w, "why "+query.Encode(), func(ctx context.Context) (why.Answer, error) {
		if query.Has("group") {
			return why.Group(ctx, c.bus, query.Get("group"))
		}
		index, err := whole[int32](query, "partition")
		if err != nil {
			return why.Answer{}, err
		}
		return why.Partition(ctx, c.bus, query.Get("topic"), index)
	})
}
