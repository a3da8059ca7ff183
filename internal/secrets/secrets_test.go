package secrets

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/certificates/watched"
)

const first, second, third = "hush-0123456789a", "hush/+=0123456789b", "hush-0123456789c"

var discard = slog.New(slog.DiscardHandler)

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAFileWorksHoweverItWasSaved(t *testing.T) {
	fromPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + "\r\n" + second + "\r\n")
	require.NoError(t, err)
	for _, text := range []string{
		first + "\n" + second, first + "\r\n" + second + "\r\n", first + "\r" + second, "\ufeff" + first + "\n" + second + "\n", fromPowerShell,
		"\n  " + first + " \t\n\n#rotated-in-december\n" + second + "\n\n",
	} {
		store, err := Open(Files{Own: file(t, text), Observer: file(t, third)}, discard)
		require.NoError(t, err, "%q", text)
		require.Equal(t, first, store.Credentials(nil, false).Secret())
		for secret, role := range map[string]bus.Role{
			first: bus.RoleBroker, second: bus.RoleBroker, third: bus.RoleObserver,
			"": bus.RoleNone, first[1:]: bus.RoleNone, first + "x": bus.RoleNone, "#rotated-in-december": bus.RoleNone,
		} {
			require.Equal(t, role, store.Judge(secret), secret)
		}
	}
}

func TestAFileThatHoldsNoSoundSecretIsRefusedWithoutBeingQuoted(t *testing.T) {
	for says, files := range map[string]Files{
		"holds no secret":                        {Own: file(t, " \r\n")},
		"begins with #":                          {Own: file(t, "#"+first)},
		"on line 2 of":                           {Own: file(t, first+"\r\nhush\r\n")},
		"shorter than 16":                        {Own: file(t, first), Observer: file(t, third[:15])},
		"longer than 512":                        {Own: file(t, strings.Repeat("hush", 129))},
		"has a space":                            {Own: file(t, "hush: the secret of the brokers\n"+first)},
		"not printable ASCII":                    {Own: file(t, first+"\xe9")},
		"over 16 secrets":                        {Own: file(t, strings.Repeat(first+"\n", 17))},
		"have a secret in common":                {Own: file(t, first+"\n"+second), Observer: file(t, second)},
		"give --secret-file too":                 {Observer: file(t, third)},
		"is a directory":                         {Own: t.TempDir()},
		"that --secret-file names: no such file": {Own: first},
		"that --observer-secret-file names":      {Own: file(t, first), Observer: third},
	} {
		_, err := Open(files, discard)
		require.ErrorContains(t, err, says)
		require.NotContains(t, err.Error(), "hush")
	}
}

func TestARotationIsFollowedAndAHalfWrittenFileIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		path := file(t, first)
		store, err := Open(Files{Own: path}, slog.New(slog.NewTextHandler(&log, nil)))
		require.NoError(t, err)
		presented := store.Credentials(nil, false).Secret
		for _, step := range []struct{ text, presented, accepted string }{
			{first + "\n" + second, first, first + second},
			{"", first, first + second},
			{second[:9], first, first + second},
			{second + "\n" + first, second, first + second},
			{second, second, second},
		} {
			require.NoError(t, os.WriteFile(path, []byte(step.text), 0o600))
			time.Sleep(watched.Interval)
			require.Equal(t, step.presented, presented())
			for _, secret := range []string{first, second} {
				require.Equal(t, strings.Contains(step.accepted, secret), store.Judge(secret) == bus.RoleBroker)
			}
		}
		require.Equal(t, 3, strings.Count(log.String(), "the secret files have changed"))
		require.NotContains(t, log.String(), "hush")
	})
}
