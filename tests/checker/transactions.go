package checker

import "slices"

// checkTransactions requires that read_committed shows all of a transaction or none,
// and that this is what its producer was told.
func (j *judge) checkTransactions() {
	stored := map[Name]Offset{}
	for _, log := range j.logs {
		for _, record := range log.Uncommitted {
			stored[record.Name] = record.Offset
		}
	}
	var transactions []*Transaction
	listed := map[*Transaction]bool{}
	for _, write := range j.writes {
		log, transaction := j.logs[write.Partition], write.Transaction
		if transaction == nil || log == nil || log.Lossy {
			continue
		}
		if !listed[transaction] {
			transactions, listed[transaction] = append(transactions, transaction), true
		}
		switch at, present := stored[write.Name]; {
		case present && log.committed[at]:
			j.shown[transaction] = write
		case present, len(write.acknowledged) > 0 && !log.mayBeGone(write, write.acknowledged[0]):
			j.hidden[transaction] = write
		}
	}
	for _, transaction := range transactions {
		switch shown, hidden := j.shown[transaction], j.hidden[transaction]; {
		case shown != nil && transaction.outcome == Undone:
			j.report(Atomic, shown.Partition, "%s was aborted, but read_committed shows %s", transaction.Name, shown.Name)
		case hidden != nil && transaction.outcome == Done:
			j.report(Atomic, hidden.Partition, "%s was committed, but read_committed hides %s", transaction.Name, hidden.Name)
		case shown != nil && hidden != nil:
			j.report(Atomic, hidden.Partition, "of %s, read_committed shows %s in %v but hides %s", transaction.Name, shown.Name, shown.Partition, hidden.Name)
		}
	}
}

// outcome takes in what the logs have shown of a transaction that its producer left in doubt.
func (j *judge) outcome(transaction *Transaction) Outcome {
	switch {
	case transaction == nil:
		return Done
	case transaction.outcome != InDoubt:
		return transaction.outcome
	case j.shown[transaction] != nil:
		return Done
	case j.hidden[transaction] != nil:
		return Undone
	}
	return InDoubt
}

// checkCommits requires a group's offset to be that of a commit which no other is
// known to have followed. One that was never answered may have landed at any later time.
func (j *judge) checkCommits() {
	type slot struct {
		group     string
		partition Partition
	}
	var slots []slot
	bySlot := map[slot][]*Commit{}
	for _, commit := range j.commits {
		key := slot{commit.Group, commit.Partition}
		if bySlot[key] == nil {
			slots = append(slots, key)
		}
		bySlot[key] = append(bySlot[key], commit)
	}
	for _, key := range slots {
		var last *Commit
		for _, commit := range bySlot[key] {
			if commit.answered > 0 && j.outcome(commit.Transaction) == Done {
				last = commit
			}
		}
		found, present := j.ending.Offsets[key.group][key.partition]
		explains := func(commit *Commit) bool {
			followed := last != nil && commit.answered > 0 && commit.answered < last.sent
			return commit.Offset == found && !followed && j.outcome(commit.Transaction) != Undone
		}
		switch {
		case !present && last == nil, present && slices.ContainsFunc(bySlot[key], explains):
		case !present:
			j.report(NoCommitLost, key.partition, "group %s committed offset %d, and now has none", key.group, last.Offset)
		case last == nil:
			j.report(Atomic, key.partition, "group %s has offset %d, which it never committed", key.group, found)
		default:
			j.report(NoCommitLost, key.partition, "group %s last committed offset %d, and now has %d", key.group, last.Offset, found)
		}
	}
}

// checkPipeline counts what was made of each record: one below the group's offset, and none from there on.
func (j *judge) checkPipeline(pipeline Pipeline, partitions []Partition) {
	made := map[Name]int{}
	for _, partition := range partitions {
		for _, record := range j.logs[partition].Committed {
			if write := j.byName[record.Name]; write != nil && partition.Topic == pipeline.To {
				made[write.Source]++
			}
		}
	}
	for _, partition := range partitions {
		if partition.Topic != pipeline.From {
			continue
		}
		consumed := j.ending.Offsets[pipeline.Group][partition]
		for _, record := range j.logs[partition].Committed {
			if count := made[record.Name]; count > 1 || (count == 1) != (record.Offset < consumed) {
				j.report(ExactlyOnce, partition, "group %s has consumed up to offset %d, and made %d records of %s, at offset %d",
					pipeline.Group, consumed, count, record.Name, record.Offset)
				break
			}
		}
	}
}
