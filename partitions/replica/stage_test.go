package replica

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/log"
)

// stage holds the replicas of one partition, a clock, and the messages between them.
type stage struct {
	t       *testing.T
	dir     string
	files   *disk.Cache
	now     time.Time
	configs map[string]string

	version      catalog.Version
	partition    *catalog.Partition
	fenced, full []catalog.BrokerID
	players      map[catalog.BrokerID]*player

	wire, held []inFlight
	said       []string
	quiet      bool
}

type inFlight struct {
	from, to catalog.BrokerID
	message  Message
	batches  []byte
}

// player is one broker's replica, and its Effects.
type player struct {
	*stage
	id               catalog.BrokerID
	epoch            catalog.BrokerEpoch
	log              *log.Log
	replica          *Replica
	silent           []catalog.BrokerID
	controllerSilent bool
	petition         *Petition
	lastCopy         bool
}

func newStage(t *testing.T) *stage {
	s := &stage{
		t: t, dir: t.TempDir(), files: disk.NewCache(disk.OS, 64), now: time.Unix(1_700_000_000, 0),
		configs: map[string]string{}, players: map[catalog.BrokerID]*player{},
		partition: &catalog.Partition{Replicas: []catalog.BrokerID{1, 2, 3}},
	}
	t.Cleanup(func() { s.files.Close() })
	return s
}

func (s *stage) say(format string, args ...any) {
	s.said = append(s.said, fmt.Sprintf(format, args...))
}

func (s *stage) settings() *config.Topic {
	broker, _, err := config.NewBroker(nil, 3)
	require.NoError(s.t, err)
	require.NoError(s.t, config.ValidateTopic(s.configs))
	return broker.Topic(s.configs)
}

func (s *stage) epochOf(id catalog.BrokerID) catalog.BrokerEpoch {
	if known := s.players[id]; known != nil {
		return known.epoch
	}
	return 1
}

// inform gives a broker the catalog as it now is.
func (s *stage) inform(id catalog.BrokerID) {
	if s.players[id] == nil {
		s.players[id] = &player{stage: s, id: id, epoch: 1}
		s.players[id].open(Watermark{})
	}
	p, settings := s.players[id], s.settings()
	active := map[catalog.BrokerID]catalog.BrokerEpoch{}
	for _, replica := range s.partition.Replicas {
		if !slices.Contains(s.fenced, replica) {
			active[replica] = s.epochOf(replica)
		}
	}
	s.step(p, p.replica.Update(&View{
		Version: s.version, Topic: "t", Partition: s.partition, Settings: settings,
		MinISR: min(settings.MinInSyncReplicas, len(s.partition.Replicas)),
		Surroundings: &Surroundings{
			Self: Member{ID: id, Epoch: p.epoch}, Active: active, Full: s.full, Silent: p.silent, ControllerSilent: p.controllerSilent, MaxLag: 30 * time.Second,
		},
	}, s.now))
}

func (p *player) folder() string { return filepath.Join(p.dir, fmt.Sprint(int(p.id))) }

func (p *player) open(watermark Watermark) {
	var err error
	p.log, err = log.Open(log.Options{Files: p.files, Dir: p.folder(), Settings: p.settings(), BootID: "boot", LastCopy: p.lastCopy}, p.now)
	require.NoError(p.t, err)
	p.replica = New(p.log, watermark, p)
}

// restart leaves the replica without a view: the script says what it learns next.
func (s *stage) restart(p *player, wiped, damaged, newBrokerEpoch bool) {
	watermark := p.replica.Watermark()
	p.replica.Close()
	require.NoError(s.t, p.log.Close())
	if wiped {
		require.NoError(s.t, os.RemoveAll(p.folder()))
	}
	if damaged {
		require.NoError(s.t, os.Truncate(filepath.Join(p.folder(), "00000000000000000000.log"), 10))
	}
	if newBrokerEpoch {
		p.epoch++
	}
	p.open(watermark)
}

// step does for one event what the actor does.
func (s *stage) step(p *player, err error) {
	if err == nil && p.replica.FlushDue() {
		err = p.replica.Flush(s.now)
	}
	if err != nil && p.log.Suspect() {
		s.say("%d restarts: %s", p.id, strings.ReplaceAll(err.Error(), p.folder(), "t-0"))
		watermark := p.replica.Watermark()
		p.replica.Close()
		p.log.Abandon()
		p.lastCopy = p.replica.view.lastCopy()
		p.open(watermark)
		s.inform(p.id)
		return
	}
	require.NoError(s.t, err)
}

// flip changes one bit of a batch in the first segment.
func (s *stage) flip(p *player, index, at int) {
	path := filepath.Join(p.folder(), "00000000000000000000.log")
	data, err := os.ReadFile(path)
	require.NoError(s.t, err)
	rest := data
	for range index {
		rest = rest[batch.Batch(rest).Header().Size:]
	}
	rest[at] ^= 1
	require.NoError(s.t, os.WriteFile(path, data, 0o600))
}

// wait moves the clock on, and gives one tick to each replica that is not idle.
func (s *stage) wait(duration time.Duration) {
	s.now = s.now.Add(duration)
	for _, id := range slices.Sorted(maps.Keys(s.players)) {
		if p := s.players[id]; p.replica.view != nil && !p.replica.Idle() {
			s.step(p, p.replica.Tick(s.now))
		}
	}
}

func (s *stage) take(wanted func(inFlight) bool) (taken []inFlight) {
	s.wire = slices.DeleteFunc(s.wire, func(m inFlight) bool {
		if wanted(m) {
			taken = append(taken, m)
		}
		return wanted(m)
	})
	return taken
}

// deliver passes on the wanted messages, and those they cause, until none is left.
func (s *stage) deliver(wanted func(inFlight) bool) {
	for taken := s.take(wanted); len(taken) > 0; taken = s.take(wanted) {
		for _, m := range taken {
			if !s.quiet {
				s.say("%d→%d %s %s", m.from, m.to, m.message.Kind(), m.message.Summary().Detail)
			}
			if p := s.players[m.to]; p != nil && p.replica.view != nil {
				s.step(p, p.replica.Receive(m.from, m.message, m.batches, s.now))
			}
		}
	}
}

func (s *stage) read(region log.Region) []byte {
	data := make([]byte, region.Size())
	if len(data) > 0 {
		_, err := region.ReadAt(data, 0)
		require.NoError(s.t, err)
	}
	return data
}

// spell returns a region's records as a script produces them.
func (s *stage) spell(region log.Region) (records []string) {
	for run := s.read(region); len(run) > 0; {
		b, rest, err := batch.Next(run)
		require.NoError(s.t, err)
		for _, record := range batchtest.Records(b) {
			switch {
			case b.Header().Control:
				marker, _, err := b.Marker()
				require.NoError(s.t, err)
				records = append(records, map[bool]string{true: "COMMIT", false: "ABORT"}[marker.Commit])
			case !s.settings().Compact:
				records = append(records, string(record.Value))
			case record.Value == nil:
				records = append(records, string(record.Key))
			default:
				records = append(records, fmt.Sprintf("%s=%s", record.Key, record.Value))
			}
		}
		run = rest
	}
	return records
}

// clean does what a review leads to, until no job is due.
func (s *stage) clean(p *player) {
	require.NoError(s.t, p.replica.ReviewCleaning(s.now))
	require.NoError(s.t, p.log.Sync())
	for p.replica.CleaningDue(s.now) {
		for job, more := p.replica.Clean(1<<20, s.now), true; more; {
			job.Run(s.t.Context())
			var err error
			more, err = p.replica.Cleaned(job, s.now)
			require.NoError(s.t, err)
		}
	}
}

// records returns the values in a replica's segments, deleted or not.
func (s *stage) records(p *player) (values []string) {
	for from := p.log.Origin().Base; from < p.log.EndOffset(); {
		region, err := p.log.Read(from, p.log.EndOffset(), 1<<30)
		require.NoError(s.t, err)
		values, from = append(values, s.spell(region)...), region.EndOffset()
	}
	return values
}

func (p *player) Send(to catalog.BrokerID, message Message) {
	p.wire = append(p.wire, inFlight{from: p.id, to: to, message: message})
}

func (p *player) Push(to catalog.BrokerID, push *Push, batches log.Region) {
	p.wire = append(p.wire, inFlight{from: p.id, to: to, message: push, batches: p.read(batches)})
}

func (p *player) Petition(petition *Petition) {
	p.petition = petition
	p.say("%d petitions: %s", p.id, petition.Describe())
}

func (p *player) Decide(decision bus.Decision) { p.say("%d decides: %s", p.id, decision.Detail) }

func (*player) Traces(string) bool { return false }

func (*player) Trace(string, bus.Summary) {}
