package demo

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.etcd.io/bbolt"
)

var payments = values{"m1", "m2", "m3", "m4", "m5", "m6", "m7", "m8", "m9"}

const (
	pollSize = 3
	// crashAfter is the last record that the first run processes.
	crashAfter = "m4"
)

var delivery = Demo{
	Name:     "delivery",
	Question: "What does a consumer's crash cost?",
	premise: `A consumer polls three records at a time, and processes each by adding a row to a database. It also
		commits an offset to the broker, which is where its next run begins. Then it crashes.`,
	scenes: []scene{
		{title: "At most once: commit, then process", brokers: 1, play: application{commitsFirst: true}.play(values{"m5", "m6"}, nil)},
		{title: "At least once: process, then commit", brokers: 1, play: application{}.play(nil, values{crashAfter})},
		{
			title:   "Exactly once: as above, but each row is stored with its offset, in one database transaction",
			brokers: 1, play: application{idempotent: true}.play(nil, nil),
		},
	},
	advice: `No order of the two steps is safe by itself, since a crash can come between them. Process first, and make
		a repeat harmless. examples/sqlite in Troupe's source is such a consumer, and survives kill -9.`,
}

// application is a consumer that writes to a database.
type application struct{ commitsFirst, idempotent bool }

func (a application) play(wantLost, wantRepeated values) func(*stage) {
	return func(s *stage) {
		s.create(orders, 1, oneBroker)
		s.write(s.client("producer"), payments...)
		path := filepath.Join(s.cluster.DataDir(), "rows.db")
		a.run(s, path, crashAfter)
		s.say("consumer", "restarts, and the group's committed offset is %d", s.committed(billing))
		rows := a.run(s, path, "")
		s.say("database", "has %v", rows)
		lost, repeated := payments.compare(rows)
		s.conclude("The crash loses %s, and repeats %s.", list(lost), list(repeated))
		s.expect(slices.Equal(lost, wantLost) && slices.Equal(repeated, wantRepeated),
			fmt.Sprintf("the crash loses %s, and repeats %s", list(wantLost), list(wantRepeated)))
	}
}

// run is one life of the application, which keeps nothing in memory from the last. It
// returns the database's rows, unless it crashes.
func (a application) run(s *stage, path, fatal string) values {
	db, err := bbolt.Open(path, 0o600, nil)
	s.check("open the database", err)
	defer db.Close()
	// With an instance id, the next run need not wait for this one's session to end.
	consumer := s.member("consumer", billing, kgo.InstanceID("only"))
	for next := max(s.committed(billing), 0); next < int64(len(payments)); {
		records := s.poll(consumer, min(pollSize, len(payments)-int(next)))
		next = records[len(records)-1].Offset + 1
		steps := []string{fmt.Sprint("polls ", valuesOf(records))}
		commit := func() { steps = append(steps, fmt.Sprint("commits offset ", s.commit(consumer, records))) }
		if a.commitsFirst {
			commit()
		}
		var processed values
		for _, record := range records {
			value := string(record.Value)
			if a.process(s, db, record) {
				processed = append(processed, value)
			} else {
				steps = append(steps, "skips "+value+" as already stored")
			}
			if value == fatal {
				consumer.crash()
				s.say("consumer", "%s, processes %v", strings.Join(steps, ", "), processed)
				s.say("FAULT", "the consumer crashes")
				return nil
			}
		}
		if steps = append(steps, fmt.Sprint("processes ", processed)); !a.commitsFirst {
			commit()
		}
		s.say("consumer", "%s", strings.Join(steps, ", "))
	}
	return rowsOf(s, db)
}

var rowsBucket, offsetsBucket = []byte("rows"), []byte("offsets")

func key(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// process reports false for a record that it knows to have been processed before.
func (a application) process(s *stage, db *bbolt.DB, record *kgo.Record) (added bool) {
	s.check("write to the database", db.Update(func(tx *bbolt.Tx) error {
		if a.idempotent { // The bucket's sequence is the next offset to process.
			offsets, err := tx.CreateBucketIfNotExists(offsetsBucket)
			if err != nil || offsets.Sequence() > uint64(record.Offset) {
				return err
			}
			if err := offsets.SetSequence(uint64(record.Offset) + 1); err != nil {
				return err
			}
		}
		rows, err := tx.CreateBucketIfNotExists(rowsBucket)
		if err != nil {
			return err
		}
		row, err := rows.NextSequence()
		if err != nil {
			return err
		}
		added = true
		return rows.Put(key(row), record.Value)
	}))
	return added
}

func rowsOf(s *stage, db *bbolt.DB) (rows values) {
	s.check("read the database", db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(rowsBucket).ForEach(func(_, value []byte) error {
			rows = append(rows, string(value))
			return nil
		})
	}))
	return rows
}
