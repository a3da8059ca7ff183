package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func startDev(t *testing.T, flags string) (*invocation, devAddresses) {
	dev := start(t, "dev --temp --port 0 --json "+flags)
	return dev, decode[devAddresses](t, dev.stdout.await(t, `^.*\n`))
}

func TestDevPicksEveryPortAndHasItsTopicsWhenItPrintsThem(t *testing.T) {
	t.Parallel()
	dev, addresses := startDev(t, "--topic orders:4 --topic plain --brokers 2")
	require.Regexp(t, `^\{"bootstrap_servers":"[\d.:]+,[\d.:]+","brokers":\[\{"id":1,"address":"[\d.:]+"\},\{"id":2,.*\}\],`+
		`"bus":"[\d.:]+","http":"[\d.:]+","data_dir":".+"\}\n$`, dev.stdout.String())
	require.NotEqual(t, defaultBus, addresses.Bus)
	require.NotEqual(t, defaultHTTP, *addresses.HTTP)
	require.Regexp(t, `orders +4 .*\nplain +1 `, output(t, "topic list -b "+addresses.Brokers[1].Address))
	dev.stopsCleanly(t)
	require.NoDirExists(t, addresses.DataDir)

	_, addresses = startDev(t, "--brokers 1 --http=")
	require.Nil(t, addresses.HTTP)
	start(t, "dev --temp --port 0 --topic a/b:1").fails(t, exitFailure, `"a/b"`, "only ASCII letters")
}

func TestFaultsAreCausedListedLoggedAndHealed(t *testing.T) {
	t.Parallel()
	dev, addresses := startDev(t, "--topic t:1 --log-format json")
	fault := func(line string, more ...string) *invocation {
		return start(t, "fault --bus "+addresses.Bus+" "+line, more...)
	}
	for _, step := range [][2]string{
		{"list", "No fault is in force."},
		{"restart 2", "Broker 2 is restarted."},
		{"crash 1 sweeper", `The actor "sweeper" of broker 1 is crashed.`},
		{"delay 1s --kind push --kind ack", "Every push or ack message from every broker to every broker is delayed by 1s."},
		{"delay 2s --kind ack --kind push --json", `{"action":"delay","kinds":["ack","push"],"delay_ms":2000}`},
		{"drop --from 1 --to 2 --kind invite", "Every invite message from broker 1 to broker 2 is dropped."},
		{"lose-produce-reply", "The next Produce reply of any broker will be lost."},
		{"stop-replicas 2", "Broker 2 has its replicas stopped, and still votes."},
		{"lose-power 3", "Broker 3 has lost power."},
		{"cut 1 3 --one-way", "The link from broker 1 to broker 3 is cut, in that direction only."},
		{"pause 1", "Broker 1 is paused."},
		{"heal 3", "Broker 3 is healed."},
		{"list --json", `{"faults":[{"action":"lose-produce-reply"},{"action":"delay","kinds":["ack","push"],"delay_ms":2000},` +
			`{"action":"pause","broker":1},{"action":"drop","broker":1,"to":2,"kinds":["invite"]},{"action":"stop-replicas","broker":2}]}`},
		{"heal", "Every broker is healed."},
		{"list --json", `{"faults":[]}`},
	} {
		require.Equal(t, step[1]+"\n", fault(step[0]).succeeds(t))
	}
	fault("kill 7").fails(t, exitFailure, `no broker "7"; the nearest are "1", "2", "3"`)
	fault("resume 1").fails(t, exitFailure, "broker 1 is not paused")
	fault("drop --kind produce").fails(t, exitUsage, `no kind of bus message "produce"; the nearest are`)
	fault("crash 1", "\x1b[2Jcontroller").fails(t, exitFailure, `no actor "\x1b[2Jcontroller"; the nearest are "controller"`)
	start(t, "fault list --bus "+vacantAddress(t)).fails(t, exitFailure, "connection refused", "troupe dev")

	dev.stopsCleanly(t)
	for line := range strings.Lines(dev.stderr.String()) {
		require.True(t, json.Valid([]byte(line)), line)
	}
	require.Regexp(t, `"level":"WARN","msg":"fault: broker 3 has lost power.*"cause":"someone asked for it"`, dev.stderr.String())
}

func TestServeRefusesFaultsUnlessTheyAreAllowed(t *testing.T) {
	t.Parallel()
	serve := start(t, serveOnFreePorts+" --id 1 --bus 127.0.0.1:0", "--data-dir", t.TempDir())
	bus := serve.stdout.await(t, `Bus +(\S+)`)
	for _, line := range []string{"kill 1", "list", "heal", "drop"} {
		start(t, "fault --bus "+bus+" "+line).fails(t, exitFailure, "--allow-faults")
	}
	output(t, "topic list -b "+serve.stdout.await(t, `Kafka +(\S+)`))
}

func TestBrokerKilledUnderServeIsDeadToItsPeersAndCanBeRestarted(t *testing.T) {
	t.Parallel()
	// Only a refusal can fence it in time.
	brokers, addresses := serveThree(t, "--allow-faults --set broker.session.timeout.ms=600000")
	bus := func(id int) string { return " --bus " + brokers[id-1].stdout.await(t, `Bus +(\S+)`) }
	readyz := func() int {
		response, err := http.Get(brokers[1].stdout.await(t, `Console +(\S+)`) + "readyz")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	output(t, fmt.Sprint("topic create t --partitions 3 -b ", addresses[0]))
	trace := start(t, "trace --kind fault --kind heal"+bus(1))
	trace.stderr.await(t, "Following 3")

	output(t, "fault kill 2"+bus(1))
	trace.stdout.await(t, "broker 2 is killed")
	_, err := net.Dial("tcp", fmt.Sprint(addresses[1]))
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	require.Equal(t, http.StatusServiceUnavailable, readyz())
	require.Regexp(t, `\n2 +\S+ +fenced `, output(t, fmt.Sprint("cluster status -b ", addresses[2])))
	require.Equal(t, "Broker 2 is killed.\n", output(t, "fault list"+bus(2)))

	output(t, "fault restart 2"+bus(2))
	trace.stdout.await(t, "broker 2 is restarted")
	require.Equal(t, http.StatusOK, readyz())
	require.Contains(t, output(t, fmt.Sprint("cluster status --json -b ", addresses[1])), `"under_replicated":[]`)

	output(t, "fault drop --kind push"+bus(3))
	require.Equal(t, "Every push message from every broker to every broker is dropped.\n", output(t, "fault list"+bus(1)))
	for _, id := range []string{"1", "2", "3"} {
		output(t, "fault kill "+id+bus(3))
	}
	output(t, "fault heal"+bus(1))
	feed(t, "a\n", fmt.Sprint("produce t -b ", addresses[1])).succeeds(t)

	output(t, "fault kill 1"+bus(1))
	output(t, "fault pause 2"+bus(1))
	for _, broker := range brokers {
		broker.interrupt()
	}
	for _, broker := range brokers {
		broker.succeeds(t)
	}
}

func TestDevStopsAndCleansUpWhenItsParentIsKilled(t *testing.T) {
	t.Parallel()
	shell, err := exec.LookPath("bash")
	require.NoError(t, err)
	// A shell of that name stands between as "go run" does, and outlives its own parent as that does.
	goTool := filepath.Join(t.TempDir(), "go")
	require.NoError(t, os.Symlink(shell, goTool))
	const dev = `"$0" dev --temp --port 0 --json --brokers 1 --exit-with-parent --log-level debug; :`
	for _, script := range []string{dev, `"$1" -c '` + dev + `' "$0"; :`} {
		parent := exec.Command(shell, "-c", script, os.Args[0], goTool)
		parent.Env = append(os.Environ(), runMainVariable+"=1")
		pipe, err := parent.StdoutPipe()
		require.NoError(t, err)
		parent.Stderr = parent.Stdout
		require.NoError(t, parent.Start())
		lines := bufio.NewScanner(pipe)
		for lines.Scan() && !strings.HasPrefix(lines.Text(), "{") {
		}
		addresses := decode[devAddresses](t, lines.Text())
		output(t, "topic list -b "+addresses.BootstrapServers)

		require.NoError(t, pipe.Close()) // As it would be if the parent held it.
		require.NoError(t, parent.Process.Kill())
		require.Error(t, parent.Wait())
		require.Eventually(t, func() bool {
			_, err := os.Stat(addresses.DataDir)
			return os.IsNotExist(err)
		}, patience, 5*time.Millisecond)
	}
}
