package checker

import "sort"

// checkReadings holds all that consumers were given against one another, against
// the acknowledgements, and against the log as it ended.
func (j *judge) checkReadings() {
	type place struct {
		Partition
		Offset
	}
	seen := map[place]Name{}
	for _, write := range j.writes {
		for _, at := range write.acknowledged {
			if write.Durable {
				seen[place{write.Partition, at}] = write.Name
			}
		}
	}
	for _, reading := range j.readings {
		log := j.logs[reading.Partition]
		if log == nil || log.Lossy {
			continue
		}
		if reading.To > log.End {
			j.report(ReadsStand, reading.Partition, "a consumer read up to offset %d, and the log ends at %d", reading.To, log.End)
		}
		for _, record := range reading.Records {
			where := place{reading.Partition, record.Offset}
			if earlier, known := seen[where]; known && earlier != record.Name {
				j.report(ReadsStand, reading.Partition, "offset %d has been both %s and %s", record.Offset, earlier, record.Name)
			}
			seen[where] = record.Name
			j.checkStillThere(&reading, record)
		}
		j.checkNothingSkipped(&reading)
	}
}

func (j *judge) checkStillThere(reading *Reading, record Record) {
	partition, write := reading.Partition, j.byName[record.Name]
	log := j.logs[partition]
	switch found, present := log.at[record.Offset]; {
	case write == nil:
		j.report(NothingInvented, partition, "a consumer read %q at offset %d", record.Name, record.Offset)
		return
	case present && found != record.Name:
		j.report(ReadsStand, partition, "a consumer read %s at offset %d, which now holds %s", record.Name, record.Offset, found)
	case !present && !log.mayBeCleaned(write, record.Offset):
		j.report(ReadsStand, partition, "a consumer read %s at offset %d, which now holds nothing", record.Name, record.Offset)
	case present && reading.Isolation == ReadCommitted && !log.committed[record.Offset]:
		j.report(ReadsStand, partition, "a read_committed consumer read %s at offset %d, which is now hidden", record.Name, record.Offset)
	}
	if reading.Isolation == ReadCommitted && write.Transaction != nil {
		j.shown[write.Transaction] = write
	}
}

// checkNothingSkipped finds a record that was there to be read, and was not.
func (j *judge) checkNothingSkipped(reading *Reading) {
	log := j.logs[reading.Partition]
	there := log.Uncommitted
	if reading.Isolation == ReadCommitted {
		there = log.Committed
	}
	given := map[Offset]bool{}
	for _, record := range reading.Records {
		given[record.Offset] = true
	}
	for _, record := range there[sort.Search(len(there), func(i int) bool { return there[i].Offset >= reading.From }):] {
		if record.Offset >= reading.To {
			return
		}
		// The replica that was read may have been compacted further than the last leader.
		if write := j.byName[record.Name]; !given[record.Offset] && write != nil && !log.mayBeCleaned(write, record.Offset) {
			j.report(ReadsStand, reading.Partition, "a consumer that read [%d,%d) was not given %s, at offset %d", reading.From, reading.To, record.Name, record.Offset)
			return
		}
	}
}
