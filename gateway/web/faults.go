package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/troupe/troupe/internal/fault"
)

// faultsRoute is /api/faults, which people's tests call.
type faultsRoute struct {
	bus string
	// caused is called after each attempt to cause a fault.
	caused func()
}

func (route faultsRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		faults, err := fault.List(r.Context(), route.bus)
		if err != nil {
			fail(w, err)
			return
		}
		reply(w, http.StatusOK, map[string][]fault.Fault{"faults": faults})
	case http.MethodPost:
		asked, err := readFault(r)
		if err == nil {
			err = fault.Cause(r.Context(), route.bus, asked)
			route.caused()
		}
		if err != nil {
			fail(w, err)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, HEAD, POST")
		fail(w, refusal{http.StatusMethodNotAllowed, `GET lists the faults, and POST causes one; to heal, POST {"action": "heal"}`})
	}
}

func readFault(r *http.Request) (asked fault.Fault, err error) {
	// A page cannot send this type to another site without leave, which is never given.
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		return asked, refusal{http.StatusUnsupportedMediaType, "the body must be JSON; send it with Content-Type: application/json"}
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&asked); err == nil {
		if _, rest := decoder.Token(); rest == io.EOF {
			return asked, nil
		}
		err = errors.New("more follows the first object")
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return asked, refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d KiB; send one fault", maxBodyBytes>>10)}
	}
	return asked, badRequestf(`the body is not one fault: %.200s; send an object such as {"action": "kill", "broker": 1}`, describeJSON(err))
}

// describeJSON leaves out the names of Go's types.
func describeJSON(err error) string {
	wrong, isType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isType && wrong.Field != "":
		return fmt.Sprintf("%q cannot be this %s", wrong.Field, wrong.Value)
	case isType:
		return "it is a JSON " + wrong.Value
	case errors.Is(err, io.EOF):
		return "it is empty"
	}
	return strings.TrimPrefix(err.Error(), "json: ")
}
