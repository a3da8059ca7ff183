package main

import (
	"context"
	"crypto/tls"
	"slices"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// A transport is how clients and brokers talk.
type transport string

const (
	plaintext transport = "plaintext"
	withTLS   transport = "TLS"
)

func (t transport) produceRate() measure { return measure{"Produce, " + string(t) + ", MB/s", 0} }

func (t transport) produceCPU() measure {
	return measure{"Brokers' CPU, " + string(t) + ", s per GB produced", 2}
}

func (t transport) readRate() measure {
	return measure{"Three groups reading a backlog, " + string(t) + ", MB/s", 0}
}

func (t transport) readCPU() measure {
	return measure{"Brokers' CPU, " + string(t) + ", s per GB read", 2}
}

// tlsSection measures plaintext anew, so that both transports have the same loads and the same warm-up.
func tlsSection(p plan) section {
	s := section{name: "tls", derive: addCostOfTLS}
	for _, t := range []transport{plaintext, withTLS} {
		s.benchmarks = append(s.benchmarks, t.produceBenchmark(p), t.readBenchmark(p))
	}
	return s
}

// produceBenchmark warms up with many small requests too, since those are what warms a JVM.
func (t transport) produceBenchmark(p plan) benchmark {
	const step, round = 30 * megabyte, 200 * megabyte
	return benchmark{
		part: "tls", name: "Producing, " + string(t), secured: t == withTLS, rounds: 5, warmUpSteps: 15, stepBytes: step, roundBytes: p.scaled(round),
		warm: func(_ context.Context, c *cluster.Cluster) (warmLoad, error) {
			return transportLoad{c, func(ctx context.Context) error {
				_, err := crowd.run(ctx, c, step/2)
				if err == nil {
					_, err = usual.run(ctx, c, step/2)
				}
				return err
			}, func(ctx context.Context) ([]figure, error) {
				found, err := usual.run(ctx, c, p.scaled(round))
				return []figure{
					{t.produceRate(), found.megabytesPerSecond()}, {t.produceCPU(), found.cpu.Seconds() * gigabyte / float64(found.values)},
				}, err
			}, func(context.Context) error { return nil }}, nil
		},
	}
}

func (t transport) readBenchmark(p plan) benchmark {
	bytes := p.scaled(backlogBytes / 2)
	return benchmark{
		part: "tls", name: "Reading a backlog, " + string(t), secured: t == withTLS, rounds: 5, warmUpSteps: 4, setUpBytes: bytes,
		warm: func(ctx context.Context, c *cluster.Cluster) (warmLoad, error) {
			b, err := newBacklog(dialing(ctx, c), c, bytes)
			if err != nil {
				return nil, err
			}
			return transportLoad{c, b.warmUp, func(ctx context.Context) ([]figure, error) {
				spent, read, err := b.readAll(ctx)
				return []figure{{t.readRate(), read / megabyte / spent.elapsed.Seconds()}, {t.readCPU(), spent.cpu.Seconds() * gigabyte / read}}, err
			}, b.close}, nil
		},
	}
}

// A transportLoad is a warm load whose connections use TLS if its cluster does.
type transportLoad struct {
	cluster *cluster.Cluster
	step    func(context.Context) error
	round   func(context.Context) ([]figure, error)
	end     func(context.Context) error
}

func (l transportLoad) warmUp(ctx context.Context) error { return l.step(dialing(ctx, l.cluster)) }

func (l transportLoad) measure(ctx context.Context) ([]figure, error) {
	return l.round(dialing(ctx, l.cluster))
}

func (l transportLoad) close(ctx context.Context) error { return l.end(ctx) }

type tlsKey struct{}

// dialing returns a context in which dial reaches the cluster, whatever its transport.
func dialing(ctx context.Context, c *cluster.Cluster) context.Context {
	return context.WithValue(ctx, tlsKey{}, c.TLS)
}

func tlsOf(ctx context.Context) *tls.Config {
	config, _ := ctx.Value(tlsKey{}).(*tls.Config)
	return config
}

// addCostOfTLS sets each round with TLS against its own system's median without.
func addCostOfTLS(f *findings) {
	for _, cost := range []struct {
		name string
		of   func(transport) measure
	}{
		{"Produce rate", transport.produceRate}, {"CPU per GB produced", transport.produceCPU},
		{"Read rate", transport.readRate}, {"CPU per GB read", transport.readCPU},
	} {
		plain, secured := f.row(cost.of(plaintext)), f.row(cost.of(withTLS))
		if slices.Contains([]*row{plain, secured}, nil) {
			continue
		}
		for entrant, values := range secured.values {
			for _, value := range values {
				f.add(entrant, figure{measure{cost.name + ", TLS / plaintext", 2}, value / median(plain.values[entrant])})
			}
		}
	}
}
