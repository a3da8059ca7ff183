package gateway

import (
	"slices"
	"time"
	"unique"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/internal/fetchsession"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// sessionRequest takes all that the cache needs of a fetch. One from before version 7
// has the default epoch, which asks for no session.
func sessionRequest(message *kmsg.FetchRequest, owner access.Principal) fetchsession.Request {
	request := fetchsession.Request{
		ID: fetchsession.ID(message.SessionID), Epoch: fetchsession.Epoch(message.SessionEpoch), ByID: message.Version >= firstFetchByID,
		Owner: owner,
	}
	for _, wanted := range message.Topics {
		topic := internTopic(wanted.Topic, wanted.TopicID)
		request.Partitions = slices.Grow(request.Partitions, len(wanted.Partitions))
		for _, asked := range wanted.Partitions {
			request.Partitions = append(request.Partitions, fetchsession.Partition{
				Key: fetchsession.Key{Topic: topic, Index: asked.Partition},
				Position: fetchsession.Position{
					Offset: batch.Offset(asked.FetchOffset), MaxBytes: asked.PartitionMaxBytes,
					// As in Kafka, any negative epoch is none.
					CurrentLeaderEpoch: max(batch.LeaderEpoch(asked.CurrentLeaderEpoch), batch.NoLeaderEpoch),
					LastFetchedEpoch:   max(batch.LeaderEpoch(asked.LastFetchedEpoch), batch.NoLeaderEpoch),
				},
			})
		}
	}
	for _, forgotten := range message.ForgottenTopics {
		topic := internTopic(forgotten.Topic, forgotten.TopicID)
		for _, index := range forgotten.Partitions {
			request.Forgotten = append(request.Forgotten, fetchsession.Key{Topic: topic, Index: index})
		}
	}
	return request
}

func internTopic(name string, id catalog.TopicID) unique.Handle[fetchsession.Topic] {
	return unique.Make(fetchsession.Topic{Name: name, ID: id})
}

// beginOnceAffordable makes a fetch wait for memory if its session is large, since a
// request of a few bytes then costs as much as one that names every partition.
func (f *fetch) beginOnceAffordable() {
	c, size := f.connection, f.turn.Recalled()
	cost := size.Partitions*polledPartitionCost + size.Bytes
	if cost <= freeWork {
		f.begin()
		return
	}
	f.request.work.Release() // What it decoded is in the session now.
	f.queued = c.onceGranted(c.gateway.memory.recalled, f.request, cost, func() task {
		f.overdue = time.AfterFunc(replicaPatience, func() { c.gateway.memory.overdue.Adopt(&f.request.answer) })
		f.begin()
		return answered{}
	})
}

// finishSession tells the session what the reply holds, and takes out what its client knows already.
func (f *fetch) finishSession(now time.Time) {
	outcomes := make([]fetchsession.Outcome, len(f.partitions))
	for i := range f.partitions {
		p := &f.partitions[i]
		outcomes[i] = fetchsession.Outcome{
			Bounds:     fetchsession.Bounds{LogStartOffset: p.fetched.LogStartOffset, HighWatermark: p.fetched.HighWatermark},
			HasRecords: p.fetched.Records.Size() > 0, Notable: p.notable(),
		}
	}
	session, omitted, err := f.turn.Finish(outcomes, now)
	f.result.session, f.result.code = session, codeOf(err)
	switch {
	case err != nil:
		f.result.topics, f.result.leaders = nil, nil
	case omitted != nil:
		f.result.topics = without(f.result.topics, omitted)
	}
}

// without drops, in place, the omitted partitions, and any topic that has none left.
func without(topics []fetchTopic, omitted []bool) (kept []fetchTopic) {
	for _, topic := range topics {
		partitions := topic.partitions[:0]
		for i := range topic.partitions {
			if !omitted[i] {
				partitions = append(partitions, topic.partitions[i])
			}
		}
		if omitted = omitted[len(topic.partitions):]; len(partitions) > 0 {
			kept = append(kept, fetchTopic{name: topic.name, id: topic.id, partitions: partitions})
		}
	}
	return kept
}
