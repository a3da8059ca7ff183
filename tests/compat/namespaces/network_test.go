package namespaces_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// binaryVariable tells a test that it is the run in a namespace, and which troupe to use.
const binaryVariable = "NAMESPACES_TROUPE_BINARY"

// isolated runs the calling test again in a network namespace of its own, and there returns the troupe
// to use. In the first run it returns false once that is over. So the machine's own network is never
// touched. No namespace has a name, so each goes with its last process, however the test ends.
func isolated(t *testing.T) (troupe cluster.Troupe, inside bool) {
	if binary := os.Getenv(binaryVariable); binary != "" {
		loopback, err := net.InterfaceByName("lo")
		require.NoError(t, err)
		require.Zero(t, loopback.Flags&net.FlagUp, "this network is not a new one; unset %s", binaryVariable)
		return cluster.TroupeAt(binary), true
	}
	for _, tool := range []string{"ip", "ss", "unshare", "nsenter"} {
		_, err := exec.LookPath(tool)
		require.NoError(t, err, "this test needs Linux, with iproute2 and util-linux")
	}
	troupe, err := cluster.BuildTroupe(t.Context(), t.TempDir())
	require.NoError(t, err)

	again := exec.Command("unshare", "--net")
	if os.Geteuid() != 0 {
		again.Args = append(again.Args, "--user", "--map-root-user")
	}
	again.Args = append(again.Args, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	var said strings.Builder
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), binaryVariable+"="+troupe.Command().Path, "TMPDIR="+t.TempDir()), &said, &said
	process, err := cluster.StartProcess(again, syscall.SIGKILL)
	require.NoError(t, err)
	defer process.Kill()
	state, err := process.Wait(t.Context())
	require.NoError(t, err)
	t.Log(said.String())
	require.True(t, state.Success() && strings.Contains(said.String(), "--- PASS: "+t.Name()),
		"the run in a namespace failed; to make one takes root, or a kernel that lets users have namespaces")
	return troupe, false
}

// A network is some hosts with a cable between each two. Host 0 is the test's own, and has the clients.
// The others go by the ids of their brokers.
type network struct {
	t     *testing.T
	hosts []cluster.Host
}

func newNetwork(t *testing.T, brokers int) network {
	n := network{t, []cluster.Host{{IP: "10.9.0.100"}}}
	n.ip(0, "link set lo up")
	for id := 1; id <= brokers; id++ {
		keep := exec.Command("unshare", "--net", "sh", "-c", "echo && exec sleep infinity")
		keeper, _, err := cluster.StartUntilLine(keep, &keep.Stdout)
		require.NoError(t, err)
		t.Cleanup(keeper.Kill)
		n.hosts = append(n.hosts, cluster.Host{IP: fmt.Sprint("10.9.0.", id), Enter: []string{"nsenter", "--net", "--target", fmt.Sprint(keeper.PID())}})
		n.ip(id, "link set lo up")
		for other := range id {
			n.ip(other, "link add to%d type veth peer name to%d netns %d", id, other, keeper.PID())
			for near, far := range map[int]int{id: other, other: id} {
				n.ip(near, "address add %s peer %s dev to%d", n.hosts[near].IP, n.hosts[far].IP, far)
				n.ip(near, "link set to%d up", far)
			}
		}
	}
	return n
}

func (n network) ip(host int, format string, args ...any) {
	n.t.Helper()
	n.run(host, "ip "+fmt.Sprintf(format, args...))
}

func (n network) run(host int, command string) string {
	n.t.Helper()
	line := slices.Concat(n.hosts[host].Enter, strings.Fields(command))
	said, err := exec.Command(line[0], line[1:]...).CombinedOutput()
	require.NoError(n.t, err, "%s: %s", line, said)
	return string(said)
}

// connected reports whether a broker holds a connection to another's bus.
func (n network) connected(b, other *cluster.Broker) bool {
	return n.run(int(b.ID), "ss --no-header --tcp --numeric state established dst "+other.BusAddr()) != ""
}

// cut pulls the cable out at the first broker's end. That one then has no route, the other's
// packets vanish, and no connection is closed.
func (n network) cut(b, other *cluster.Broker) { n.ip(int(b.ID), "link set to%d down", other.ID) }

func (n network) mend(b, other *cluster.Broker) { n.ip(int(b.ID), "link set to%d up", other.ID) }
