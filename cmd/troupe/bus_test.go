package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/certificates/certificatestest"
)

// busFiles returns the flags of a broker with TLS, and those with which a command trusts it.
func busFiles(t *testing.T) (broker, trust string) {
	authority, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	files, err := authority.Issue("broker")
	require.NoError(t, err)
	trust = " --tls-ca " + authority.File
	return fmt.Sprintf(" --tls-cert %s --tls-key %s%s", files.Certificate, files.Key, trust), trust
}

func secretFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheCommandsOfTheBusSayWhichCredentialIsMissingOrWrong(t *testing.T) {
	t.Parallel()
	certificate, trust := busFiles(t)
	_, otherTrust := busFiles(t)
	observerFile := secretFile(t, "\ufeffhush-of-the-observer\r\n")
	brokers, observer := " --secret-file "+secretFile(t, "hush-of-the-brokers\n"), " --secret-file "+observerFile
	dev := start(t, devOnFreePorts+" --temp --brokers 2 --topic t --log-level debug --observer-secret-file "+observerFile+brokers+certificate)
	bus := " --bus " + dev.stdout.await(t, `Bus +(\S+)`)
	dev.stdout.await(t, `Console +https://`)

	// Given a Kafka port that answers, status would make do with that.
	for _, command := range []string{"trace --recent --count 1", "why partition t/0", "cluster status -b " + vacantAddress(t), "fault list"} {
		for flags, says := range map[string]string{
			trust:                "it wants a secret; give --secret-file",
			brokers:              "which is not trusted here; give --tls-ca",
			brokers + otherTrust: "which is not trusted here; give --tls-ca",
			" --secret-file " + secretFile(t, "hush-of-nobody-at-all") + trust: "it refuses our secret",
			" --secret-file " + secretFile(t, "hush") + trust:                  "shorter than 16 characters",
		} {
			start(t, command+bus+flags).fails(t, exitFailure, says)
		}
		start(t, command+" --bus "+shared.BusAddr()+brokers+trust).fails(t, exitFailure, "it does not use TLS")
		require.NotContains(t, output(t, command+bus+brokers+trust)+output(t, command+bus+observer+trust), "hush")
	}
	require.NotContains(t, dev.stderr.String(), "tried more than to trace and ask")
	start(t, "fault kill 1"+bus+observer+trust).fails(t, exitFailure, "the observer's secret can only trace and ask")
	require.NotContains(t, output(t, "fault list"+bus+observer+trust), "killed")
	require.Equal(t, "Broker 1 is killed.\n", output(t, dev.stdout.await(t, `troupe (fault kill .*)\n`)))
	require.Contains(t, output(t, "fault list"+bus+observer+trust), "killed")
	dev.stopsCleanly(t)
	require.NotContains(t, dev.stderr.String()+dev.stdout.String(), "hush")
}

func TestATraceEndsOnceTheBrokersDropItsSecret(t *testing.T) {
	t.Parallel()
	accepted := secretFile(t, "hush-of-the-observer")
	dev := start(t, devOnFreePorts+" --temp --brokers 2 --observer-secret-file "+accepted+" --secret-file "+secretFile(t, "hush-of-the-brokers"))
	trace := start(t, "trace --bus "+dev.stdout.await(t, `Bus +(\S+)`)+" --secret-file "+secretFile(t, "hush-of-the-observer"))
	trace.stderr.await(t, "Following 2 brokers")
	require.NoError(t, os.WriteFile(accepted, []byte("hush-of-the-next-observer"), 0o600))
	require.Equal(t, exitFailure, trace.wait(t))
	require.Contains(t, trace.stderr.String(), "it refuses our secret")
	dev.stopsCleanly(t)
}

func TestABrokerOfAnotherClusterIsNamedAtBothEndsAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	dev := start(t, devOnFreePorts+" --temp --brokers 2")
	bus := dev.stdout.await(t, `Bus +(\S+)`)
	own := vacantAddress(t)
	serve := "serve --id 7 --listen 127.0.0.1:0 --http= --bus " + own + " --data-dir " + t.TempDir()
	alone := start(t, serve)
	alone.stdout.await(t, `ready`)
	alone.stopsCleanly(t)

	start(t, fmt.Sprintf("%s --log-level error --peers 1=%s,2=%[2]s,7=%s", serve, bus, own)).
		fails(t, exitFailure, "the data directory belongs to cluster", "brokers 1 and 2 are in cluster")
	dev.stderr.await(t, `caller="broker 7 at `+own+`" cause="it belongs to cluster`)
	require.NotRegexp(t, `(?m)^7 `, output(t, "cluster status --bus "+bus))
	dev.stopsCleanly(t)
}

func TestOffLoopbackABrokerWithNoSecretDoesNotStart(t *testing.T) {
	serve := "serve --id 1 --listen 127.0.0.1:0 --log-level error --data-dir " + t.TempDir()
	start(t, serve+" --http= --bus 0.0.0.0:0").fails(t, exitFailure, "--bus 0.0.0.0:0", "give --secret-file, or --insecure")
	// The bus is bound first, and its port is taken. So what passes the check opens no port to the network.
	for _, command := range []string{serve, "dev --temp --port 0 --log-level error"} {
		command += " --http 0.0.0.0:0 --bus " + shared.BusAddr()
		start(t, command).fails(t, exitFailure, "--http 0.0.0.0:0", "give --secret-file, or --insecure")
		start(t, command+" --insecure").fails(t, exitFailure, shared.BusAddr(), "in use")
	}
}
