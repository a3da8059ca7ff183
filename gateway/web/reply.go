package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/internal/nearest"
)

// refusal is an error with a status of its own.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

func badRequestf(format string, args ...any) error {
	return refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A caller that has gone needs no answer.
}

// fail takes an error that is not the caller's doing for trouble in the cluster.
func fail(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	switch refused, ok := errors.AsType[refusal](err); {
	case ok:
		status = refused.status
	case errors.Is(err, fault.ErrNotAllowed):
		status = http.StatusForbidden
	case errors.As(err, new(fault.BadRequest)):
		status = http.StatusBadRequest
	case errors.As(err, new(*nearest.UnknownError)):
		status = http.StatusNotFound
	}
	reply(w, status, map[string]string{"error": err.Error()})
}
