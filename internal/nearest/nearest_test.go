package nearest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUnknownListsTheNearestFirst(t *testing.T) {
	known := []string{"a", "shipping", "Billing", "billing-eu", "audit", "search", "audit", "\x1b[2J"}
	require.EqualError(t, Unknown("group", "biling", known),
		`there is no group "biling"; the nearest are "Billing", "billing-eu", "shipping", "audit", "\x1b[2J"`)
	require.EqualError(t, Unknown("group", "x", known[:1]), `there is no group "x"; the only one is "a"`)
	require.EqualError(t, Unknown("group", "x", nil), `there is no group "x", nor any other`)
}
