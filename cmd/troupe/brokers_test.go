package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/config"
)

const (
	devOnFreePorts   = "dev --port 0 --bus 127.0.0.1:0 --http 127.0.0.1:0"
	serveOnFreePorts = "serve --listen 127.0.0.1:0 --http 127.0.0.1:0"
)

func TestDevIsReadyWhenItsBannerAppears(t *testing.T) {
	dev := start(t, devOnFreePorts+" --temp --brokers 2 --set num.partitions=4")
	create := dev.stdout.await(t, `troupe (topic create .*)\n`)
	require.Equal(t, "Created topic greetings with 4 partitions and replication factor 1.\n", output(t, create))

	response, err := http.Get(dev.stdout.await(t, `Console +(\S+)`) + "readyz")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)

	dataDir := dev.stdout.await(t, `Data +(.+) \(removed`)
	require.DirExists(t, dataDir)
	dev.stopsCleanly(t)
	require.NoDirExists(t, dataDir)
}

func TestTheBannerNamesTheProgramAsItWasRun(t *testing.T) {
	for path, want := range map[string]string{
		"troupe": "troupe", "bin/troupe": "bin/troupe", "/tmp/go-build12/b001/exe/troupe": "go run ./cmd/troupe",
		"/cache/ab/" + strings.Repeat("ab", 32) + "-d/troupe": "go run ./cmd/troupe",
	} {
		require.Equal(t, want, programName(path))
	}
}

func TestABrokerThatCannotStartSaysWhyInOneLine(t *testing.T) {
	taken, dir := listen(t).Addr().String(), t.TempDir()
	serve := serveOnFreePorts + " --id 1 --bus 127.0.0.1:0 --log-level error"
	for _, flag := range []string{"--listen", "--bus"} {
		start(t, strings.Replace(serve, flag+" 127.0.0.1:0", flag+" "+taken, 1), "--data-dir", dir).fails(t, exitFailure, taken, flag)
	}
	start(t, serve+" --set num.partition=2", "--data-dir", dir).fails(t, exitFailure, "num.partitions")
	start(t, serve+" --config absent.properties", "--data-dir", dir).fails(t, exitFailure, "absent.properties")
	start(t, devOnFreePorts, "--data-dir", shared.DataDir()).fails(t, exitFailure, shared.DataDir())
}

func TestABadSettingIsReportedFirstAndWithItsOrigin(t *testing.T) {
	taken := listen(t).Addr().(*net.TCPAddr).Port
	start(t, fmt.Sprint("dev --bus 127.0.0.1:0 --http 127.0.0.1:0 --temp --set num.partitions=x --port ", taken)).fails(t, exitFailure, `"x" for num.partitions`)

	file := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(file, []byte("num.partitions=x\n"), 0o600))
	serve := serveOnFreePorts + " --id 1 --bus 127.0.0.1:0"
	start(t, serve, "--config", file, "--data-dir", t.TempDir()).fails(t, exitFailure, file, `"x" for num.partitions`)
	start(t, serve+" --set num.partitions=y", "--config", file, "--data-dir", t.TempDir()).fails(t, exitFailure, `troupe: --set: invalid value "y"`)
}

func TestServeLaysSetOverAKafkaPropertiesFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(file,
		[]byte("\ufeffnum.partitions=2\r\n\r\ndefault.replication.factor=3\r\nprocess.roles=broker,controller"), 0o600))
	serve := start(t, serveOnFreePorts+" --id 1 --bus 127.0.0.1:0 --set default.replication.factor=1",
		"--config", file, "--data-dir", t.TempDir())
	require.Equal(t, "Created topic a with 2 partitions and replication factor 1.\n",
		output(t, "topic create a -b "+serve.stdout.await(t, `Kafka +(\S+)`)))
	require.Regexp(t, `WARN.*process.roles.* is ignored`, serve.stderr.String())
	serve.stopsCleanly(t)
}

func TestASignalStopsABrokerThatStillAwaitsItsPeers(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		bus := vacantAddress(t)
		serve := exec.CommandContext(t.Context(), os.Args[0], "serve", "--id", "1", "--data-dir", t.TempDir(),
			"--listen", "127.0.0.1:0", "--http=", "--bus", bus, "--peers", "1="+bus+",2="+vacantAddress(t))
		var stdout, stderr transcript
		serve.Env, serve.Stdout, serve.Stderr = append(os.Environ(), runMainVariable+"=1"), &stdout, &stderr
		require.NoError(t, serve.Start())
		stderr.await(t, "broker 2")
		require.NoError(t, serve.Process.Signal(signal))
		require.NoError(t, serve.Wait(), stderr.String())
		require.Empty(t, stdout.String())
	}
}

func TestASecondSignalInsistsUnlessItEchoesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals := make(chan os.Signal)
		var interrupted, insisted atomic.Bool
		go func() {
			awaitInsistence(signals, func() { interrupted.Store(true) })
			insisted.Store(true)
		}()
		signals <- syscall.SIGTERM
		signals <- syscall.SIGTERM
		time.Sleep(time.Second)
		require.True(t, interrupted.Load())
		require.False(t, insisted.Load())
		signals <- os.Interrupt
		synctest.Wait()
		require.True(t, insisted.Load())
	})
}

// serveThree starts a cluster whose brokers can be stopped one by one.
func serveThree(t *testing.T, flags string) (brokers []*invocation, addresses []any) {
	buses := []any{vacantAddress(t), vacantAddress(t), vacantAddress(t)}
	for i, bus := range buses {
		broker := start(t, fmt.Sprintf("%s %s --id %d --bus %s --peers ", serveOnFreePorts, flags, i+1, bus)+fmt.Sprintf("1=%s,2=%s,3=%s", buses...),
			"--data-dir", t.TempDir())
		brokers = append(brokers, broker)
	}
	for _, broker := range brokers {
		addresses = append(addresses, broker.stdout.await(t, `Kafka +(\S+)`))
	}
	return brokers, addresses
}

func statusWhen(t *testing.T, pattern string) string {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		text := output(t, "cluster status --json")
		if regexp.MustCompile(pattern).MatchString(text) || time.Now().After(deadline) {
			return text
		}
	}
}

func TestStatusAndDescribeShowWhatAStoppedBrokerHeld(t *testing.T) {
	brokers, addresses := serveThree(t, "")
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", fmt.Sprint(addresses[0]))
	statusWhen(t, `("fenced":false.*){3}`)
	output(t, "topic create alone --partitions 3 --replication-factor 1")
	output(t, "topic create copied --config min.insync.replicas=3")
	brokers[2].stopsCleanly(t)

	require.Regexp(t, fmt.Sprintf(`^\{"cluster_id":"[\w-]{22}","controller":([12]|null),"brokers":\[`+
		`\{"id":1,"address":"%s","fenced":false,"reachable":true,"leader_count":[12],"replica_count":2\},`+
		`\{"id":2,"address":"%s","fenced":false,"reachable":true,"leader_count":[12],"replica_count":2\},`+
		`\{"id":3,"address":"%s","fenced":true,"reachable":false,"leader_count":0,"replica_count":2\}\],"topic_count":2,"partition_count":4,`+
		`"under_replicated":\[\{"topic":"copied","partition":0,"leader":[12],"leader_epoch":\d,"replicas":\[\d,\d,\d\],"isr":\[[12],[12]\]\}\],`+
		`"offline":\[\{"topic":"alone","partition":\d,"leader":null,"leader_epoch":\d,"replicas":\[3\],"isr":\[3?\]\}\]\}\n$`, addresses...),
		statusWhen(t, `"fenced":true`))
	require.Regexp(t, `(?s)\n3 +\S+ +fenced +0 +2\n.*\nalone +\d +offline +3 `, output(t, "cluster status"))
	description := output(t, "topic describe alone")
	require.Regexp(t, `(?m)^\d +offline +\d +3 +\S +- +-$`, description)
	require.Regexp(t, `(?m)^\d +2 +\d +2 +2 +0 +0$`, description)

	t.Setenv("TROUPE_BOOTSTRAP_SERVER", fmt.Sprint(addresses[1]))
	statusWhen(t, `"fenced":true`) // Either broker may lead, so both must know.
	feed(t, "a\n", "produce copied --retries 1").fails(t, exitFailure, "line 1 was not acknowledged", "NOT_ENOUGH_REPLICAS")
}

func TestStatusDoubtsAViewThatNoQuorumKeeps(t *testing.T) {
	live, dead := shared.Addrs()[0], vacantAddress(t)
	for _, c := range []struct {
		others     [2]brokerStatus
		controller *int32
		doubts     string
	}{
		{[2]brokerStatus{{Address: live}, {Address: dead, Fenced: true}}, new(int32(1)), `^$`},
		{[2]brokerStatus{{Address: live}, {ID: 3, Address: dead}}, new(int32(1)), `^broker 3 does not answer .* may be stale$`},
		{[2]brokerStatus{{Address: dead, Fenced: true}, {ID: 3, Address: dead}}, nil, `^The metadata quorum may be lost.*\nbroker 3 does not answer `},
	} {
		status := clusterStatus{Controller: new(int32(1)), Brokers: append(c.others[:], brokerStatus{Address: live})}
		status.probe(t.Context(), &client{})
		require.Equal(t, c.controller, status.Controller)
		require.Regexp(t, c.doubts, strings.Join(append(status.headline, status.doubts...), "\n"))
	}
}

func TestDevServesFurtherListeners(t *testing.T) {
	dev := start(t, devOnFreePorts+" --temp --json --brokers 2 --listen inner://127.0.0.1:0 --advertise INNER://localhost:0")
	addresses := decode[devAddresses](t, dev.stdout.await(t, `(\{.*\})\n`))
	require.Regexp(t, `^localhost:\d+,localhost:\d+$`, addresses.Listeners["INNER"])
	status := output(t, "cluster status --json -b "+addresses.Listeners["INNER"])
	require.Contains(t, status, strings.Split(addresses.Listeners["INNER"], ",")[1])
	dev.stopsCleanly(t)

	start(t, devOnFreePorts+" --temp --listen 127.0.0.1:0").fails(t, exitUsage, "--port sets the listener PLAINTEXT")
	start(t, devOnFreePorts+" --temp --advertise A://localhost:1").fails(t, exitUsage, "add it with --listen")
	start(t, devOnFreePorts+" --temp --listen A://localhost").fails(t, exitFailure, "needs one HOST:PORT")
}

func TestAMisadvertisedBrokerIsNamedAndHoldsUpNoSignal(t *testing.T) {
	t.Parallel()
	vacant, bound := vacantAddress(t), vacantAddress(t)
	dev := start(t, devOnFreePorts+" --temp --json --brokers 1 --topic t --listen A://"+bound+" --advertise A://"+vacant)
	dev.stdout.await(t, `(\{.*\})\n`)
	named := "broker 1 is advertised at " + vacant + ", which cannot be reached (connection refused)"
	consumer := start(t, "consume t --until-end -b "+bound)

	// The third line is read only once the first has been handed to the producer.
	stdin, typed := io.Pipe()
	defer typed.Close()
	producer := launch(t, stdin, "produce t -b "+bound)
	for range 3 {
		_, err := io.WriteString(typed, "a line\n")
		require.NoError(t, err)
	}
	producer.interrupt()
	producer.fails(t, exitFailure, "interrupted, and some records were still not acknowledged", named)
	consumer.fails(t, exitFailure, named)
	dev.stopsCleanly(t)
}

func TestServeWarnsOfAnAuthorizerWithNoSecret(t *testing.T) {
	for flags, warned := range map[string]bool{"": true, " --secret-file " + fileOf(t, "0123456789abcdef"): false} {
		serve := start(t, serveOnFreePorts+" --id 1 --bus 127.0.0.1:0 --set authorizer.class.name="+config.StandardAuthorizer+flags, "--data-dir", t.TempDir())
		serve.stdout.await(t, "is (ready)")
		require.Equal(t, warned, strings.Contains(serve.stderr.String(), "the ACLs do not bind"))
		serve.stopsCleanly(t)
	}
}
