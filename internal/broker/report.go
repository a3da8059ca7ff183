package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// maxReportPatience bounds how long a question may occupy the desk.
const maxReportPatience = 10 * time.Second

// openDesk answers surveys until stop is called, whether or not the broker has joined its cluster.
func (b *Broker) openDesk() (stop func(), err error) {
	started := time.Now()
	return inspect.Desk.Serve(b.shared.Bus, b.id, func(ctx context.Context, q inspect.Question) (inspect.Report, error) {
		if b.Paused() {
			return inspect.Report{}, errors.New("it is paused")
		}
		if err := q.Validate(); err != nil {
			return inspect.Report{}, err
		}
		ctx, cancel := context.WithTimeout(ctx, min(q.Patience, maxReportPatience))
		defer cancel()
		report := b.core.report(ctx, &q)
		report.Started, report.Serving, report.ReplicasStopped = started, b.Serving(), b.replicasStopped.Load()
		return report, nil
	})
}

// report waits for no actor longer than ctx, and leaves out what it has not heard by then.
func (c *Core) report(ctx context.Context, q *inspect.Question) inspect.Report {
	current, settings, node := c.Controller.Applied().Current(), c.Controller.Settings, c.Controller.Node
	report := inspect.Report{
		DiskFull:   c.Replicas.DiskFull(),
		Limits:     inspect.Limits{SessionTimeout: settings.SessionTimeout, ReplicaLagTime: settings.ReplicaLagTime, DiskReserve: settings.DiskReserve},
		Controller: c.Controller.Active(), ControllerSilence: time.Since(c.Controller.LastHeard()), Voters: c.Controller.Voters(),
		Version: current.Version, ClusterID: current.Cluster.ID, Brokers: current.LastRegistrations(),
	}
	contacts := node.Contacts()
	for _, id := range slices.Sorted(maps.Keys(contacts)) {
		if contacts[id].Refused || time.Since(contacts[id].Last) > settings.SessionTimeout {
			report.Unheard = append(report.Unheard, id)
		}
	}
	if q.Actors {
		report.Actors = c.System.Tree()
	}
	named := namedPartitions(current, q)
	var asking sync.WaitGroup
	asking.Go(func() { report.Groups = c.Groups.Inspect(ctx, q.Groups, q.AllGroups) })
	asking.Go(func() {
		report.Transactions = c.Transactions.Inspect(ctx, q.Transactions, q.Producers, q.AllTransactions)
	})
	report.Topics = c.reportTopics(current, q, c.askReplicas(ctx, current, named))
	asking.Wait()
	if slices.ContainsFunc(q.Partitions, func(name inspect.PartitionName) bool { return current.TopicNamed(name.Topic) == nil }) {
		for _, topic := range current.Topics() {
			report.TopicNames = append(report.TopicNames, topic.Name)
		}
	}
	if q.Latest {
		report.Latest = node.Tracer().Decisions()
	}
	if q.History {
		report.History = map[bus.Subject]bus.Recollection{}
		for _, subject := range subjects(current, q, named) {
			report.History[subject] = node.Tracer().Recall(subject)
		}
	}
	return report
}

// namedPartitions returns those that a question names, or whose coordinators it does.
func namedPartitions(current *catalog.Catalog, q *inspect.Question) map[catalog.PartitionID]*catalog.Partition {
	named := map[catalog.PartitionID]*catalog.Partition{}
	for _, name := range q.Partitions {
		if topic := current.TopicNamed(name.Topic); topic != nil && topic.Partition(name.Index) != nil {
			named[topic.Partition(name.Index).ID] = topic.Partition(name.Index)
		}
	}
	for name, keys := range map[string][]string{group.Topic: q.Groups, transaction.Topic: q.Transactions} {
		if topic := current.TopicNamed(name); topic != nil {
			for _, key := range keys {
				partition := shard.PartitionFor(topic, key)
				named[partition.ID] = partition
			}
		}
	}
	return named
}

func subjects(current *catalog.Catalog, q *inspect.Question, named map[catalog.PartitionID]*catalog.Partition) (all []bus.Subject) {
	for _, broker := range current.Brokers() {
		all = append(all, broker.ID.Subject())
	}
	for id := range named {
		all = append(all, id.Subject())
	}
	for _, id := range q.Groups {
		all = append(all, group.Subject(id))
	}
	for _, id := range q.Transactions {
		all = append(all, transaction.Subject(id))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// askReplicas returns an entry for each named partition, held here or not.
func (c *Core) askReplicas(
	ctx context.Context, current *catalog.Catalog, named map[catalog.PartitionID]*catalog.Partition,
) map[catalog.PartitionID]inspect.PartitionReport {
	type answer struct {
		id     catalog.PartitionID
		report replica.Report
		err    error
	}
	reports, answers, awaited := map[catalog.PartitionID]inspect.PartitionReport{}, make(chan answer, len(named)), 0
	for id, partition := range named {
		reports[id] = inspect.PartitionReport{Asked: true}
		if slices.Contains(partition.Replicas, c.Replicas.Node.ID()) {
			awaited++
			reports[id] = inspect.PartitionReport{Asked: true, Trouble: "is too busy to answer, or is stuck, as on a disk that hangs"}
			c.Replicas.Inspect(id, func(report replica.Report, err error) { answers <- answer{id, report, err} })
		}
	}
	for range awaited {
		select {
		case <-ctx.Done():
			return reports
		case next := <-answers:
			told := inspect.PartitionReport{Asked: true, Report: &next.report}
			if next.err != nil {
				told.Report, told.Trouble = nil, "is not running"
				if actor := c.System.Find(replica.ActorName(current.Topic(next.id.Topic).Name, next.id.Index)); actor != nil && actor.Status().Down {
					told.Trouble = fmt.Sprintf("has failed, and waits to restart (%s)", actor.Status().LastFailure)
				}
			}
			reports[next.id] = told
		}
	}
	return reports
}

func (c *Core) reportTopics(current *catalog.Catalog, q *inspect.Question, asked map[catalog.PartitionID]inspect.PartitionReport) (topics []inspect.TopicReport) {
	// A coordinator's topic is always there, so that a key can be traced to its partition.
	whole := map[string]bool{group.Topic: false, transaction.Topic: len(q.Producers) > 0 || q.AllTransactions}
	for _, name := range q.Partitions {
		if !whole[name.Topic] {
			whole[name.Topic] = false
		}
	}
	for _, name := range q.Topics {
		whole[name] = true
	}
	for _, topic := range current.Topics() {
		if _, wanted := whole[topic.Name]; !wanted && !q.AllPartitions {
			continue
		}
		told := inspect.TopicReport{Name: topic.Name, PartitionCount: len(topic.Partitions), MinISR: current.MinInSyncReplicas(topic)}
		for _, partition := range topic.Partitions {
			report := asked[partition.ID]
			if !report.Asked && !q.AllPartitions && !whole[topic.Name] {
				continue
			}
			if report.Asked {
				told.UncleanElection = current.Settings(catalog.NoBroker, c.Controller.Settings).Topic(topic.Configs).UncleanLeaderElection
			}
			if report.Catalog = partition; report.Report != nil && report.Report.DiskFailure == "" {
				report.Extent = &report.Report.Extent
			} else if extent, open := c.Replicas.Extent(partition.ID); open {
				report.Extent = &extent
			}
			told.Partitions = append(told.Partitions, report)
		}
		topics = append(topics, told)
	}
	return topics
}
