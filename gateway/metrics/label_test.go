package metrics

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzLabelsAreVisibleTextAndNeverCollide(f *testing.F) {
	long := strings.Repeat("x", 32766)
	for _, pair := range [][2]string{{"\xff", "\xfe"}, {"\xff", `\xff`}, {"\xff", "\ufffd"}, {"", `""`}, {"a\n", "\x1b[2J"}, {long + "a", long + "b"}} {
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, name, other string) {
		spelled := label(name)
		require.True(t, utf8.ValidString(spelled))
		require.NotEmpty(t, spelled, "Prometheus takes an empty label for none")
		require.LessOrEqual(t, len(spelled), 1024)
		require.False(t, strings.ContainsFunc(spelled, func(r rune) bool { return !strconv.IsPrint(r) }))
		for _, rival := range []string{other, spelled} {
			require.Equal(t, name == rival, spelled == label(rival))
		}
	})
}

func TestOrdinaryNamesAreTheirOwnLabels(t *testing.T) {
	for _, name := range []string{"billing", "결제 <b>", `a"b\c`, strings.Repeat("t", 249)} {
		require.Equal(t, name, label(name))
	}
}
