package faults_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// scraped is what Prometheus would hold after scraping every running broker.
type scraped model.Vector

func (r *rig) scrape() (samples scraped) {
	r.t.Helper()
	for _, n := range r.ids() {
		response := httptest.NewRecorder()
		r.running[n].Metrics().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		require.Equal(r.t, http.StatusOK, response.Code)
		families, err := new(expfmt.TextParser).TextToMetricFamilies(response.Body)
		require.NoError(r.t, err)
		for _, family := range families {
			more, err := expfmt.ExtractSamples(new(expfmt.DecodeOptions), family)
			require.NoError(r.t, err)
			samples = append(samples, more...)
		}
	}
	return samples
}

// of takes a metric's name without its prefix, and then any NAME=VALUE of its labels, with spaces between.
func (s scraped) of(selector string) scraped {
	words := strings.Fields("__name__=troupe_" + selector)
	return slices.DeleteFunc(slices.Clone(s), func(sample *model.Sample) bool {
		for name, value := range pairs(words) {
			if string(sample.Metric[model.LabelName(name)]) != value {
				return true
			}
		}
		return false
	})
}

func (s scraped) sum(selector string) (sum float64) {
	for _, sample := range s.of(selector) {
		sum += float64(sample.Value)
	}
	return sum
}

// awaitMetrics waits until each selector has series, with that sum.
func (r *rig) awaitMetrics(wanted map[string]float64) (samples scraped) {
	r.t.Helper()
	found := map[string]float64{}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		samples = r.scrape()
		clear(found)
		for selector := range wanted {
			if len(samples.of(selector)) > 0 {
				found[selector] = samples.sum(selector)
			}
		}
		if fmt.Sprint(wanted) == fmt.Sprint(found) {
			break
		}
	}
	require.Equal(r.t, wanted, found)
	return samples
}

func (r *rig) awaitMetricAbove(selector string, floor float64) {
	r.t.Helper()
	r.eventually(fmt.Sprint(selector, " is above ", floor), func() bool { return r.scrape().sum(selector) > floor })
}

func TestMetricsCountTrafficAndForgetADeletedTopic(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	r.awaitMetrics(map[string]float64{
		"broker_serving broker=1": 1, "client_connections": 0, "produced_records_total topic=t": 0, "duplicate_batches_total": 0,
		"actor_restarts_total": 0, "request_duration_seconds_count api=Produce": 0, "controller_elections_total": 1,
	})
	for range 2 {
		_, err := r.produce(1, "t", kgo.AllISRAcks(), values("a", "b", "c"))
		require.NoError(t, err)
	}
	_, err := r.fetch(1, "t")
	require.NoError(t, err)
	stored := float64(len(r.segment(1, "t")))
	r.awaitMetrics(map[string]float64{"produced_records_total topic=t": 6, "produced_bytes_total topic=t": stored, "fetched_bytes_total topic=t": stored})

	for _, sequence := range []int{0, 0, 5} {
		_, _ = r.produce(1, "t", kgo.AllISRAcks(), sequenced(9, sequence)) // The counters tell how each ends.
	}
	r.crash(1, "replica t/0")
	require.NoError(t, r.client().Ping(r.ctx)) // This client stays connected.
	samples := r.awaitMetrics(map[string]float64{
		"duplicate_batches_total": 1, "refused_batches_total topic=t": 1, "actor_restarts_total": 1, "client_connections": 1,
		"request_duration_seconds_count api=Produce": 5, "request_duration_seconds_bucket api=Produce le=30": 5,
	})
	require.Positive(t, samples.sum("request_duration_seconds_sum api=Produce"))
	require.Positive(t, samples.sum("disk_free_bytes"))

	poll := r.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset().AtEnd()}}))
	r.eventually("a long poll is counted among the slow requests", func() bool {
		samples = r.scrape()
		return samples.sum("request_duration_seconds_count api=Fetch") > samples.sum("request_duration_seconds_bucket api=Fetch le=0.05")
	})
	_, err = kadm.NewClient(poll).DeleteTopic(r.ctx, "t")
	require.NoError(t, err)
	r.eventually("the topic's series end", func() bool { return len(r.scrape().of("produced_records_total topic=t")) == 0 })
	r.create("t", []id{1})
	r.awaitMetrics(map[string]float64{"produced_records_total topic=t": 0})
}

func TestMetricsFollowAClusterAsItFails(t *testing.T) {
	r := startRig(t, 3)
	controller := r.controller()
	victim, other := others(all, controller)[0], others(all, controller)[1]
	r.create("wide", []id{victim, other, controller})
	r.create("narrow", []id{other, victim})
	r.create("lone", []id{victim})
	r.awaitMetrics(map[string]float64{
		"replicas": 6, "leader_partitions": 3, "under_replicated_partitions": 0, "under_min_isr_partitions": 0, "offline_partitions": 0,
		"controller_active": 1, "quorum_voters": 3, "quorum_voters_heard": 3, "fenced_brokers": 0, "leader_elections_total": 0, "isr_shrinks_total": 0,
	})

	r.kill(victim)
	r.awaitMetrics(map[string]float64{
		"leader_partitions": 2, "under_replicated_partitions": 2, "under_min_isr_partitions": 1, "offline_partitions": 1, "quorum_voters_heard": 2,
		"fenced_brokers": 1, "leader_elections_total": 1, "isr_shrinks_total": 3, "isr_expansions_total": 0, "unclean_leader_elections_total": 0,
	})
	r.awaitMetricAbove(fmt.Sprintf("bus_silence_seconds broker=%d peer=%d", other, victim), 1)
	r.start(victim)
	r.awaitMetrics(map[string]float64{
		"under_replicated_partitions": 0, "offline_partitions": 0, "fenced_brokers": 0, "leader_elections_total": 2, "isr_expansions_total": 3,
	})

	r.kill(controller, other)
	samples := r.awaitMetrics(map[string]float64{"controller_active": 0, "broker_serving": 1})
	require.Empty(t, samples.of("offline_partitions"), "nobody knows")
	r.awaitMetricAbove("controller_silence_seconds", 1)
}

func TestMetricsShowWhatAPeerHasNotTaken(t *testing.T) {
	r := startRig(t, 2, "broker.session.timeout.ms=600000")
	r.create("t", []id{1, 2})
	r.write("t", "a")
	const backlog = "bus_backlog_bytes broker=1 peer=2 lane=data"
	r.awaitMetrics(map[string]float64{backlog: 0})
	r.cut(1, 2)
	_, err := r.produce(1, "t", kgo.LeaderAck(), values(strings.Repeat("x", 50_000)))
	require.NoError(t, err)
	r.awaitMetricAbove(backlog, 50_000)
	r.heal(1)
	r.awaitMetrics(map[string]float64{backlog: 0})
}

func TestMetricsGiveEachGroupsLagOnceAndOnlyIfItIsKnown(t *testing.T) {
	r := startGroupRig(t)
	coordinator := r.coordinateOn(1, 2)
	r.write("t", "a", "b", "c")
	long := strings.Repeat("n", 32766)
	for _, name := range []string{"billing", "\xff", "\xfe", `"\xff"`, "a\"\\\n} 1", long + "1", long + "2"} {
		request := commitRequest(name, position{1, -1})
		request.Topics[0].Partitions[0].Metadata = nil
		require.NoError(t, coordinator.sendCommit(request))
	}
	samples := r.awaitMetrics(map[string]float64{
		"group_lag broker=1 group=billing topic=t partition=0": 2, `group_lag group="\xff"`: 2, "group_lag": 14, "group_committed_offset": 7,
		"group_members": 0, "group_rebalances_total": 0, "group_members_dropped_total": 0,
	})
	requireDocumented(t, samples)

	deleted, err := kadm.NewClient(r.client()).DeleteGroup(r.ctx, "billing")
	require.NoError(t, err)
	require.NoError(t, deleted.Err)
	samples = r.awaitMetrics(map[string]float64{"group_lag": 12})
	require.Empty(t, samples.of("group_members group=billing"))

	coordinator.consumerMember("steady")
	coordinator.classicMember("silent", 500*time.Millisecond)
	samples = r.awaitMetrics(map[string]float64{"group_members group=steady": 1, "group_members_dropped_total": 1})
	require.GreaterOrEqual(t, samples.sum("group_rebalances_total"), 2.0)

	// The partition's leader goes with the quorum, so it gets no successor.
	r.kill(2, 3)
	require.Empty(t, r.awaitMetrics(map[string]float64{"group_committed_offset": 6}).of("group_lag"))
}

// requireDocumented holds the manual and the alert rules to the metrics that are served.
func requireDocumented(t *testing.T, samples scraped) {
	var served []string
	for _, sample := range samples {
		served = append(served, string(sample.Metric[model.MetricNameLabel]))
	}
	require.Subset(t, served, []string{"go_goroutines", "process_cpu_seconds_total"})
	named := func(path, pattern string) (names []string) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
		require.NotEmpty(t, names)
		return names
	}
	require.Subset(t, served, named("../../examples/alerts.yml", `(troupe_\w+)`))

	families := map[string]bool{}
	for _, name := range served {
		if strings.HasPrefix(name, "troupe_") {
			families[regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")] = true
		}
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(families)), named("../../docs/monitoring.md", "(?m)^\\| `(troupe_\\w+)`"))
}
