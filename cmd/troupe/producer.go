package main

import (
	"cmp"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"
)

const (
	// idempotentWindow is how many of a producer's batches a partition remembers,
	// and so how many may be in flight if a retry of any is to be recognised.
	idempotentWindow = 5
	maxInFlight      = 1000

	// kgo takes no batch limit below the first. The second leaves room in a
	// request, and in the answer to a fetch, of Kafka's usual 100 MiB.
	smallestBatchLimit = 512
	largestBatchLimit  = 96 << 20
	producerBuffer     = 32 << 20
	// defaultBatchLimit is Kafka's max.message.bytes.
	defaultBatchLimit = 1<<20 + 12
	// producerLinger fills batches from a file, and is too short for a typist to notice.
	producerLinger = 5 * time.Millisecond
)

// producerSettings are the flags that stand for a Kafka producer's configs.
type producerSettings struct {
	acks        kgo.Acks
	idempotent  bool
	retries     int
	inFlight    int // 0 until the flag is given.
	compression kgo.CompressionCodec

	transactionalID    string
	transactionTimeout time.Duration
}

func (s *producerSettings) flags() []cli.Flag {
	s.retries = math.MaxInt32
	idempotent := toggle(&s.idempotent, "idempotent", "store each record once and in order despite retries; --idempotent=false turns it off")
	idempotent.Value, idempotent.DisableDefaultText = true, false
	return []cli.Flag{
		option(&s.acks, "acks", "all",
			oneOf(map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck(), "all": kgo.AllISRAcks(), "-1": kgo.AllISRAcks()}),
			"wait for `ACKS`: 0 for nobody, 1 for the leader, all for the commit"),
		idempotent,
		option(&s.retries, "retries", "", between(0, math.MaxInt32),
			"send a failed batch again up to `N` times (default: for "+stallTimeout.String()+")"),
		option(&s.inFlight, "max-in-flight", "", between(1, maxInFlight),
			"let a broker owe up to `N` answers (default: 5, or 1 without idempotence)"),
		option(&s.compression, "compression", "none", oneOf(map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}), "compress batches with `CODEC`: none, gzip, snappy, lz4 or zstd"),
		option(&s.transactionalID, "transactional-id", "", someText, "write all of the input or none, in a transaction that fences any other producer with this `ID`"),
		option(&s.transactionTimeout, "transaction-timeout", "1m", duration, "abort the transaction if it is open for `SPAN`"),
	}
}

// check refuses the mixes under which idempotence or a transaction would not keep its promise.
func (s *producerSettings) check(c *cli.Context) error {
	otherwise, transactional := "or add --idempotent=false", s.transactionalID != ""
	if transactional {
		otherwise = "as a transaction is always idempotent"
	}
	switch {
	case !transactional && c.IsSet("transaction-timeout"):
		return usagef("--transaction-timeout is for a transaction; add --transactional-id")
	case transactional && !s.idempotent:
		return usagef("a transaction needs idempotence; leave out --idempotent=false or --transactional-id")
	case transactional && c.IsSet("retries"):
		return usagef("a transaction retries until its time is up; use --transaction-timeout in place of --retries")
	case !s.idempotent:
		return nil
	case s.acks != kgo.AllISRAcks():
		return usagef("idempotence needs --acks all, since a new leader may lack what is not committed; use that, %s", otherwise)
	case s.retries == 0:
		return usagef("idempotence needs --retries above 0, since retries are what it makes safe; raise it, %s", otherwise)
	case s.inFlight > idempotentWindow:
		return usagef("idempotence needs --max-in-flight of at most %d, since a broker remembers no more batches; lower it, %s",
			idempotentWindow, otherwise)
	}
	return nil
}

func (s *producerSettings) options(dial dialer, maxBatchBytes int) []kgo.Opt {
	options := []kgo.Opt{
		kgo.RequiredAcks(s.acks),
		kgo.RecordRetries(s.retries),
		kgo.ProducerBatchCompression(s.compression),
		kgo.ProducerBatchMaxBytes(int32(max(maxBatchBytes, smallestBatchLimit))),
		kgo.MaxBufferedBytes(max(maxBatchBytes, producerBuffer)),
		kgo.ProducerLinger(producerLinger),
		kgo.RecordDeliveryTimeout(stallTimeout),
	}
	if !s.idempotent {
		// More than one in flight lets a retry overtake, so that has to be asked for.
		return append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(cmp.Or(s.inFlight, 1)))
	}
	options = append(options, kgo.Dialer(dialWindowed(dial, cmp.Or(s.inFlight, idempotentWindow))), kgo.StopProducerOnDataLossDetected())
	if s.transactionalID != "" {
		return append(options, kgo.TransactionalID(s.transactionalID), kgo.TransactionTimeout(s.transactionTimeout))
	}
	// Otherwise kgo ignores both limits once a batch's fate is unknown. Giving
	// up is safe here, since a failure ends the command.
	return append(options, kgo.AllowIdempotentProduceCancellation())
}
