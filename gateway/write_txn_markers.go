package gateway

// WriteTxnMarkers, versions 1 and 2, for an operator who aborts a transaction in one
// partition. Troupe's own coordinators send their markers over the bus.

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
)

func startWriteTxnMarkers(c *connection, _ *request, message *kmsg.WriteTxnMarkersRequest) task {
	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.WriteTxnMarkersResponse)
	answers := newGathering(c, response, controllerPatience)
	var refused error
	if !c.may(access.Alter, access.Cluster) {
		refused = c.authorize(access.ClusterAction, access.Cluster)
	}
	for _, wanted := range message.Markers {
		marker := batch.Marker{
			Producer: producerOf(wanted.ProducerID, wanted.ProducerEpoch), Commit: wanted.Committed, CoordinatorEpoch: batch.LeaderEpoch(wanted.CoordinatorEpoch),
		}
		outcome := kmsg.WriteTxnMarkersResponseMarker{ProducerID: wanted.ProducerID}
		for _, topic := range wanted.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			outcome.Topics = append(outcome.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: results})
			for i, index := range topic.Partitions {
				id, err := enlistable(view, topic.Topic).partition(index)
				if err = cmp.Or(refused, err); err == nil && (marker.Producer.ID < 0 || marker.Producer.Epoch < 0) {
					err = kerr.InvalidRequest
				}
				if results[i].Partition, results[i].ErrorCode = index, codeOf(err); err != nil {
					continue
				}
				results[i].ErrorCode = kerr.RequestTimedOut.Code
				answers.expect()
				c.gateway.options.Producers.WriteMarker(id, marker, func(err error) {
					answers.record(func() { results[i].ErrorCode = codeOf(err) })
				})
			}
		}
		response.Markers = append(response.Markers, outcome)
	}
	answers.start()
	return answers
}
