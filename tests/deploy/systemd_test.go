package deploy_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const installedAt = "/usr/local/bin/troupe"

func TestSystemdAcceptsTheUnitAndFindsItConfined(t *testing.T) {
	// verify insists that the program is there.
	unit := filepath.Join(t.TempDir(), "troupe.service")
	require.NoError(t, os.WriteFile(unit, []byte(strings.ReplaceAll(source(t, "deploy/systemd/troupe.service"), installedAt, binary)), 0o644))

	// An unknown key is only a warning, with status 0.
	complaints, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", "--recursive-errors=no", unit).CombinedOutput()
	require.NoError(t, err, "%s", complaints)
	require.NotContains(t, string(complaints), "troupe")

	// The scale runs to 100, and a unit that confines nothing has 96.
	report, err := exec.CommandContext(t.Context(), "systemd-analyze", "security", "--offline=true", "--threshold=25", unit).CombinedOutput()
	require.NoError(t, err, "%s", report)
}

// assignment is the part of an EnvironmentFile's syntax that ours uses.
var assignment = regexp.MustCompile(`(?m)^(\w+)=(?:"([^"\\]*)"|([^\s"'\\]*))$`)

func TestThreeHostsWithTheUnitsSettingsMakeAGuardedCluster(t *testing.T) {
	unit, settings := source(t, "deploy/systemd/troupe.service"), source(t, "deploy/systemd/troupe.env")
	require.Contains(t, unit, "\nEnvironmentFile=/etc/troupe/troupe.env\n")
	require.Regexp(t, `^(#.*\n|\n)*$`, assignment.ReplaceAllString(settings, ""))
	arguments := regexp.MustCompile(`(?m)^ExecStart=` + installedAt + `(.*)`).FindStringSubmatch(unit)
	require.NotNil(t, arguments)
	help, err := exec.CommandContext(t.Context(), binary, "serve", "--help").Output()
	require.NoError(t, err)

	var hosts []machine
	for id := 1; id <= 3; id++ {
		host := machine{
			host: fmt.Sprintf("broker-%d.example.com", id), command: strings.Fields("troupe" + arguments[1]),
			tlsDir: "/etc/troupe", secretsDir: "/etc/troupe", probes: []string{"https://127.0.0.1:9680/syncz"},
		}
		for _, match := range assignment.FindAllStringSubmatch(settings, -1) {
			name, value := match[1], match[2]+match[3]
			require.Contains(t, string(help), "[$"+name+"]", "serve would pass over it in silence")
			if name == "TROUPE_ID" || name == "TROUPE_ADVERTISE" {
				value = strings.Replace(value, "1", fmt.Sprint(id), 1)
			}
			host.variables = append(host.variables, name+"="+value)
		}
		hosts = append(hosts, host)
	}
	r := newRehearsal(t)
	r.start(hosts...)
	r.reaches(3, "broker-2.example.com:9092", r.asAdmin()...)
	r.client("broker-3.example.com:9092", r.asAdmin(), "acl list", "no ACLs")
}
