package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker that stops cleanly is fenced first, so these have to be processes.
func TestCommandsOutliveAKilledCoordinatorAndStatusALostQuorum(t *testing.T) {
	buses := []any{vacantAddress(t), vacantAddress(t), vacantAddress(t)}
	brokers, banners := make([]*exec.Cmd, len(buses)), make([]transcript, len(buses))
	for i, bus := range buses {
		line := fmt.Sprintf("%s --set offsets.topic.num.partitions=1 --id %d --bus %s --peers ", serveOnFreePorts, i+1, bus) +
			fmt.Sprintf("1=%s,2=%s,3=%s", buses...)
		brokers[i] = exec.CommandContext(t.Context(), os.Args[0], append(strings.Fields(line), "--data-dir", t.TempDir())...)
		brokers[i].Env, brokers[i].Stdout = append(os.Environ(), runMainVariable+"=1"), &banners[i]
		brokers[i].Stderr = &banners[i]
		require.NoError(t, brokers[i].Start())
		t.Cleanup(func() { _ = brokers[i].Wait() })
	}
	var addresses []string
	for i := range banners {
		addresses = append(addresses, banners[i].await(t, `Kafka +(\S+)\n`))
	}
	kill := func(i int32) {
		require.NoError(t, brokers[i].Process.Kill())
		require.Error(t, brokers[i].Wait())
	}
	cl := &client{seeds: addresses[:1]}
	defer cl.close()
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", addresses[0])
	statusWhen(t, `("fenced":false.*){3}`)
	output(t, "topic create a")
	output(t, "group reset g --topic a --to-earliest --execute")
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorKeys = []string{"g"}
	found, err := find.RequestWith(t.Context(), cl)
	require.NoError(t, err)
	coordinator := found.Coordinators[0].NodeID - 1

	t.Setenv("TROUPE_BOOTSTRAP_SERVER", strings.Join(addresses, ","))
	kill(coordinator)
	require.Contains(t, output(t, "group describe g --json"), `"committed_offset":0`)
	output(t, "group delete g")

	kill((coordinator + 1) % 3)
	status := start(t, "cluster status")
	require.Regexp(t, `(?s)^The metadata quorum may be lost.*Controller +-\n.* unreachable `, status.succeeds(t))
	require.Regexp(t, `may be stale`, status.stderr.String())
}
