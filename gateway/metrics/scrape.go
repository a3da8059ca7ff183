package metrics

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
)

// scrape is the collector for one request.
type scrape struct {
	brokers []Broker
	cluster *inspect.Cluster
}

// Describe implements prometheus.Collector. It promises nothing, since the registry has no other user.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *scrape) Collect(out chan<- prometheus.Metric) {
	for _, broker := range s.brokers {
		r := reading{Broker: broker, label: number(broker.ID), out: out}
		r.put(serving, oneIf(broker.Gateway != nil))
		if broker.Node == nil {
			continue
		}
		tally := broker.Node.Tracer().Tally()
		for name, counter := range decisionCounters {
			r.put(counter, float64(tally[name]))
		}
		view := broker.Controller.Applied().Current()
		r.quorum(view)
		r.links()
		r.disk()
		if broker.Gateway != nil {
			r.partitions(view)
			r.traffic(broker.Gateway.Traffic())
			r.groups(s.cluster.Groups)
		}
	}
}

// reading gives the metrics of one broker.
type reading struct {
	Broker
	label string
	out   chan<- prometheus.Metric
}

func (r reading) put(f family, value float64, labels ...string) {
	r.out <- prometheus.MustNewConstMetric(f.desc, f.kind, value, append([]string{r.label}, labels...)...)
}

// heardWithin is how lately a voter must have been heard to count. It is raft's longest election timeout.
const heardWithin = time.Second

func (r reading) quorum(view *catalog.Catalog) {
	active := r.Controller.Active() == r.ID
	r.put(activeController, oneIf(active))
	r.put(controllerSilence, time.Since(r.Controller.LastHeard()).Seconds())
	r.put(metadataVersion, float64(view.Version))
	if !active {
		return
	}
	var fenced, offline float64
	for _, broker := range view.Brokers() {
		fenced += oneIf(broker.Fenced)
	}
	for partition := range view.Partitions() {
		offline += oneIf(partition.Leader == catalog.NoBroker)
	}
	r.put(fencedBrokers, fenced)
	r.put(offlinePartitions, offline)
	if voting := r.Controller.Voters(); len(voting) > 0 {
		contacts, heard := r.Node.Contacts(), 0.0
		for _, voter := range voting {
			heard += oneIf(voter == r.ID || time.Since(contacts[voter].Last) < heardWithin)
		}
		r.put(voters, float64(len(voting)))
		r.put(votersHeard, heard)
	}
}

func (r reading) links() {
	for peer, backlog := range r.Node.Backlogs() {
		r.put(busBacklog, float64(backlog.Control), number(peer), "control")
		r.put(busBacklog, float64(backlog.Data), number(peer), "data")
	}
	for peer, contact := range r.Node.Contacts() {
		r.put(busSilence, time.Since(contact.Last).Seconds(), number(peer))
	}
}

func (r reading) disk() {
	r.put(diskReserve, float64(r.Controller.Settings.DiskReserve))
	directory := r.Controller.Directory
	if free, err := directory.Volume().Free(directory.Path()); err == nil {
		r.put(diskFree, float64(free))
	}
}

func (r reading) partitions(view *catalog.Catalog) {
	var held, led, short, belowMinimum float64
	for partition := range view.Partitions() {
		held += oneIf(slices.Contains(partition.Replicas, r.ID))
		if partition.Leader == r.ID {
			led++
			short += oneIf(partition.UnderReplicated())
			belowMinimum += oneIf(len(partition.ISR) < view.MinISR(partition))
		}
	}
	r.put(replicas, held)
	r.put(leaders, led)
	r.put(underReplicated, short)
	r.put(underMinISR, belowMinimum)
}

func (r reading) traffic(traffic gateway.Traffic) {
	r.put(connections, float64(traffic.Connections))
	r.put(failedLogins, float64(traffic.FailedLogins))
	r.put(denials, float64(traffic.Denials))
	for flow, seconds := range traffic.ThrottledSeconds {
		r.put(throttled, seconds, flow.String())
	}
	for name, topic := range traffic.Topics {
		r.put(producedRecords, float64(topic.ProducedRecords), name)
		r.put(producedBytes, float64(topic.ProducedBytes), name)
		r.put(refusedBatches, float64(topic.RefusedBatches), name)
		r.put(fetchedBytes, float64(topic.FetchedBytes), name)
	}
	for key, latencies := range traffic.Requests {
		var count uint64
		buckets := make(map[float64]uint64, len(gateway.LatencyBounds))
		for i, bound := range gateway.LatencyBounds {
			count += latencies.Counts[i]
			buckets[bound.Seconds()] = count
		}
		// Each API costs twenty series, and most clients use few of them.
		if count += latencies.Counts[len(buckets)]; count > 0 || key == kmsg.Produce || key == kmsg.Fetch {
			r.out <- prometheus.MustNewConstHistogram(requestDuration, count, latencies.Seconds, buckets, r.label, key.Name())
		}
	}
}

func (r reading) groups(groups []inspect.Group) {
	for _, group := range groups {
		if group.Coordinator != r.ID || group.Silent {
			continue
		}
		name := label(group.ID)
		r.put(groupMembers, float64(len(group.Members)), name)
		for _, at := range group.Positions {
			if at.Committed < 0 {
				continue
			}
			labels := []string{name, label(at.Topic), number(at.Partition)}
			r.put(groupCommitted, float64(at.Committed), labels...)
			if at.Lag >= 0 {
				r.put(groupLag, float64(at.Lag), labels...)
			}
		}
	}
}

func number[N ~int32](n N) string { return strconv.Itoa(int(n)) }

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
