package faults_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/broker"
)

// backUp copies the data directory of a broker that is stopped.
func (r *rig) backUp(n id) (backup string) {
	backup = filepath.Join(r.t.TempDir(), "backup")
	require.NoError(r.t, os.CopyFS(backup, os.DirFS(r.options[n].DataDir)))
	return backup
}

// restore puts a backup, or with "" nothing, on a new machine's disk.
func (r *rig) restore(n id, backup string) {
	require.NoError(r.t, os.RemoveAll(r.options[n].DataDir))
	if r.options[n].BootID = "another machine"; backup != "" {
		require.NoError(r.t, os.CopyFS(r.options[n].DataDir, os.DirFS(backup)))
	}
}

func (r *rig) recoverFrom(n id) map[string]controller.Copy {
	recovery, err := broker.Recover(r.options[n].DataDir, true)
	require.NoError(r.t, err)
	copies := map[string]controller.Copy{}
	for _, partition := range recovery.Partitions {
		copies[partition.Topic] = partition.Copy
	}
	return copies
}

func TestOneBrokerIsRestoredWithoutItsVotes(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{3, 1, 2})
	r.create("alone", []id{3})
	r.write("t", "a")
	r.write("alone", "kept")
	r.stop(3)
	backup := r.backUp(3)
	r.start(3)
	r.write("t", "b")
	r.kill(3)

	r.restore(3, backup)
	require.NoError(t, os.Remove(filepath.Join(r.options[3].DataDir, "metadata.db")))
	r.start(3)
	r.awaitISR("t", 1, 2, 3)
	r.awaitSameLogs("t", 1, 2, 3)
	r.expect("t", "a", "b")
	r.expect("alone", "kept")
}

func TestAllBrokersAreRestoredFromOneMoment(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2, 3})
	r.write("t", "a", "b")
	backups := map[id]string{}
	for _, n := range r.ids() {
		r.stop(n)
		backups[n] = r.backUp(n)
	}
	r.start(1, 2, 3)
	r.write("t", "after the backup")
	r.kill(1, 2, 3)

	for n, backup := range backups {
		r.restore(n, backup)
	}
	r.recoverFrom(3)
	r.start(3)
	r.start(1, 2)
	r.write("t", "c")
	r.expect("t", "a", "b", "c")
}

func TestAllBrokersAreRestoredFromBackupsTakenInTurn(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2, 3})
	backups := map[id]string{}
	for _, n := range r.ids() {
		r.write("t", n.String())
		r.stop(n)
		backups[n] = r.backUp(n)
		r.start(n)
		r.eventually("it has caught up", func() bool { return r.running[n].CaughtUp() == nil })
	}
	r.kill(1, 2, 3)

	for n, backup := range backups {
		r.restore(n, backup)
	}
	r.recoverFrom(3)
	r.start(3)
	r.start(1, 2)
	r.write("t", "restored")
	r.expect("t", "broker 1", "broker 2", "broker 3", "restored")
	r.awaitSameLogs("t", 1, 2, 3)
}

func TestClusterIsRecoveredWithTwoOfThreeDisksWiped(t *testing.T) {
	underBothRules(t, func(t *testing.T, rule string) {
		r := startRig(t, 3, rule)
		r.create("t", []id{1, 2, 3})
		r.create("elsewhere", []id{1, 3})
		r.create("mislaid", []id{2, 1, 3})
		r.write("mislaid", "a")
		r.write("t", "a", "b")
		r.write("elsewhere", "lost")
		r.awaitSameLogs("t", 1, 2, 3)
		epoch := r.awaitLeader("t", 1).LeaderEpoch
		_, err := broker.Recover(r.options[2].DataDir, true)
		require.ErrorContains(t, err, "locked by another process")
		r.kill(1, 2, 3)
		r.restore(1, "")
		r.restore(3, "")
		require.NoError(t, os.RemoveAll(r.folder(2, "mislaid")))

		copies := r.recoverFrom(2)
		require.Equal(t, map[bool]controller.Copy{false: controller.InSync, true: controller.InQuorum}[strings.HasSuffix(rule, "quorum")], copies["t"])
		require.Equal(t, controller.Behind, copies["mislaid"])
		require.Equal(t, controller.NoCopy, copies["elsewhere"])
		r.start(2)
		require.Greater(t, r.awaitLeader("t", 2).LeaderEpoch, epoch+1000)
		r.start(1, 3)
		r.awaitVoters(1, 2, 3)
		r.write("t", "c")
		r.write("elsewhere", "anew")
		r.awaitISR("t", 1, 2, 3)
		r.awaitSameLogs("t", 1, 2, 3)
		r.kill(2)
		r.expect("t", "a", "b", "c")
		r.expect("elsewhere", "anew")
	})
}

func TestSurvivorDoesNotStartBesideTheClusterThatItReplaces(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2, 3})
	r.kill(3)
	r.recoverFrom(3)
	r.launch(3)
	require.ErrorContains(t, r.running[3].AwaitReady(r.ctx), "still runs as before the recovery")
	r.kill(3)
	r.write("t", "a")
	r.restore(3, "")
	r.start(3)
	r.awaitSameLogs("t", 1, 2, 3)
}

// The lost brokers had gone on without the survivor. They must not bring back a history that it lacks.
func TestDisksThatReturnAfterARecoveryFollowTheSurvivor(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2, 3})
	r.write("t", "a")
	r.kill(1)
	r.write("t", "unknown to broker 1")
	r.kill(2, 3)
	r.recoverFrom(1)
	r.start(1)
	r.start(2, 3)
	r.write("t", "b")
	r.awaitSameLogs("t", 1, 2, 3)
	r.expect("t", "a", "b")
}
