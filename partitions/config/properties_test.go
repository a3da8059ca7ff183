package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestPropertiesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	const clean = "num.partitions=6\n# a comment\nlog.cleanup.policy=compact,\\\n    delete\ndelete.topic.enable=false\n"
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":             "\ufeff" + clean,
		"trailing spaces": strings.NewReplacer("6", "6 \t", "false", "false  ").Replace(clean),
		"spaced":          strings.ReplaceAll(clean, "=", " = "),
		"colons":          strings.ReplaceAll(clean, "=", ": "),
		"no last newline": strings.TrimSpace(clean),
		"Latin-1 comment": "! caf\xe9\n\n" + clean,
		"last one wins":   "num.partitions=2\n" + clean,
	} {
		values, warnings, err := ReadProperties(saved(t, text))
		require.NoError(t, err, name)
		require.Empty(t, warnings, name)
		require.Equal(t, pairs("num.partitions=6", "log.cleanup.policy=compact,delete", "delete.topic.enable=false"), values, name)
	}
}

func TestKeysThatDoNotApplyAreWarnedOfWithoutTheirValues(t *testing.T) {
	values, warnings, err := ReadProperties(saved(t, `node.id=1
listeners=PLAINTEXT://:9092
advertised.listeners=PLAINTEXT://${HOST}:9092
log.dirs=/var/lib/kafka
controller.quorum.voters=1@localhost:9093
ssl.key.password=${unclosed
Num.Partitons=3
compression.type=${CODEC}
metric.reporters`))
	require.NoError(t, err)
	require.Equal(t, pairs("compression.type=${CODEC}"), values)
	require.Equal(t, []string{
		`"node.id" is ignored; use --id.`,
		`"listeners" is ignored; use --listen.`,
		`"advertised.listeners" is ignored; use --advertise.`,
		`"log.dirs" is ignored; use --data-dir.`,
		`"controller.quorum.voters" is ignored; use --peers and --bus to form a cluster.`,
		`"ssl.key.password" is ignored; give the certificate and its unencrypted key, in PEM, with --tls-cert and --tls-key.`,
		`"Num.Partitons" is ignored; did you mean num.partitions?`,
		`"metric.reporters" is ignored; Troupe has no such setting.`,
	}, warnings)
}

func TestUnreadablePropertiesNameTheFileAndTheCause(t *testing.T) {
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "missing"): "no such file",
		t.TempDir():                           "is a directory",
		saved(t, "\xff\xfea\x00=\x001\x00"):   "save it as UTF-8",
		saved(t, "\nlog.dirs=C:\\users\n"):    "Line 2",
		saved(t, strings.Repeat("#", 2<<20)):  "is over 1048576 bytes",
	} {
		_, _, err := ReadProperties(path)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, path)
	}
}
