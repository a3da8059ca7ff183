package gateway

// DescribeLogDirs, versions 1 to 5. A broker has one directory, and describes only its own.

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/replica"
)

// unmeasured is the size of a log until its replica has answered.
const unmeasured = -1

func startDescribeLogDirs(c *connection, _ *request, message *kmsg.DescribeLogDirsRequest) task {
	options := &c.gateway.options
	response := message.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	if response.ErrorCode = codeOf(c.authorize(access.Describe, access.Cluster)); response.ErrorCode != 0 {
		return answered{response}
	}
	response.Dirs = []kmsg.DescribeLogDirsResponseDir{kmsg.NewDescribeLogDirsResponseDir()}
	dir, answers := &response.Dirs[0], newGathering(c, response, replicaPatience)

	view := options.Catalog.Current()
	asked := map[catalog.PartitionID]bool{}
	for _, topic := range message.Topics {
		for _, index := range topic.Partitions {
			if id, err := topicByName(view, topic.Topic).partition(index); err == nil {
				asked[id] = true
			}
		}
	}
	for _, topic := range view.Topics() {
		var held []kmsg.DescribeLogDirsResponseDirTopicPartition
		for _, partition := range topic.Partitions {
			if slices.Contains(partition.Replicas, options.Broker) && (message.Topics == nil || asked[partition.ID]) {
				held = append(held, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: partition.ID.Index, Size: unmeasured})
			}
		}
		dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: topic.Name, Partitions: held})
		for i := range held {
			answers.expect()
			options.Replicas.Inspect(catalog.PartitionID{Topic: topic.ID, Index: held[i].Partition}, func(report replica.Report, err error) {
				answers.record(func() {
					if err == nil && report.DiskFailure == "" {
						held[i].Size = report.Bytes
					}
				})
			})
		}
	}

	directory := options.Controller.Directory
	absolute, _ := filepath.Abs(directory.Path()) // It fails only if the working directory is gone.
	dir.Dir = cmp.Or(absolute, directory.Path())
	answers.expect()
	c.background(func() {
		total, usable, err := disk.Capacity(directory.Path())
		answers.record(func() {
			if err == nil {
				dir.TotalBytes, dir.UsableBytes = total, usable
			}
		})
	})
	answers.start()
	return logDirs{answers, dir}
}

// logDirs leaves out the logs that could not be measured, as Kafka does those that are offline.
type logDirs struct {
	*gathering
	dir *kmsg.DescribeLogDirsResponseDir
}

func (l logDirs) advance(now time.Time) (done bool, deadline time.Time) {
	if done, deadline = l.gathering.advance(now); done {
		for i, topic := range l.dir.Topics {
			l.dir.Topics[i].Partitions = slices.DeleteFunc(topic.Partitions,
				func(p kmsg.DescribeLogDirsResponseDirTopicPartition) bool { return p.Size == unmeasured })
		}
		l.dir.Topics = slices.DeleteFunc(l.dir.Topics, func(t kmsg.DescribeLogDirsResponseDirTopic) bool { return len(t.Partitions) == 0 })
	}
	return done, deadline
}
