package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"
)

const (
	// greetTimeout is how long the bootstrap servers have to show that they are brokers.
	greetTimeout = 3 * time.Second
	// changeTimeout is how long a broker may take over a change to a topic.
	changeTimeout = 10 * time.Second
	// leaderPatience outlasts the election that follows a broker's silence.
	leaderPatience = 5 * time.Second
	// stallTimeout is how long records may wait for a partition. It outlasts a failover.
	stallTimeout = 30 * time.Second
	retryPause   = 100 * time.Millisecond
)

// client is what a command that speaks Kafka works with.
type client struct {
	seeds []string
	// id is the client id, if not the default.
	id       string
	security security
	json     bool
	out      io.Writer

	kafka *kgo.Client
	// bootstrap answers every question about the cluster, so that one command
	// sees what the one before it did through the same broker.
	bootstrap *kgo.Broker
	unreached unreached
}

// clientCommand gives a command the flags that all Kafka commands share.
func clientCommand(command *cli.Command, action func(*cli.Context, *client) error) *cli.Command {
	var cl client
	servers := option(&cl.seeds, "bootstrap-server", "localhost:9092", commaSeparated(remoteAddress),
		"find the cluster through the broker at `HOST:PORT`, or any of several with commas between")
	servers.Aliases = []string{"b"}
	var flags securityFlags
	var configFile string
	command.Flags = slices.Concat(command.Flags, []cli.Flag{servers, toggle(&cl.json, "json", "print JSON")}, flags.flags(), []cli.Flag{
		option(&configFile, "command-config", "", someText, "take what the flags leave unsaid about connecting from a Kafka client.properties `FILE`"),
	})
	command.Action = func(c *cli.Context) error {
		cl.out = c.App.Writer
		if err := cl.configure(c, &flags, configFile); err != nil {
			return err
		}
		defer cl.close()
		if err := action(c, &cl); err != nil {
			return fmt.Errorf("%w%s", err, cl.unreached.note())
		}
		return nil
	}
	return command
}

// configure settles how to connect. A flag or its variable beats the file.
func (cl *client) configure(c *cli.Context, flags *securityFlags, configFile string) error {
	file, err := readClientProperties(configFile)
	if err != nil {
		return err
	}
	servers, err := file.servers()
	if err == nil && servers != nil && !c.IsSet("bootstrap-server") {
		// Through the flag, since some commands ask whether it was given.
		err = c.Set("bootstrap-server", strings.Join(servers, ","))
	}
	if err != nil {
		return err
	}
	if cl.id, err = parseSetting(file, anyText, "client.id"); err != nil {
		return err
	}
	if cl.security, err = flags.over(c, file); err != nil {
		return err
	}
	warn(c, file.ignored(&cl.security)...)
	return nil
}

func (cl *client) newKafka(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(cl.seeds...),
		kgo.ClientID(cmp.Or(cl.id, "troupe")),
		kgo.DisableClientMetrics(),
		kgo.WithHooks(&cl.unreached),
		// The defaults would take seconds to notice a new leader.
		kgo.MetadataMinAge(retryPause),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return time.Duration(min(failures, 10)) * retryPause }),
	}, cl.security.options(), options)...)
}

// connect settles on the first bootstrap server to answer. It waits until the
// first request, so that a bad command line is reported as one.
func (cl *client) connect(ctx context.Context) (err error) {
	if cl.bootstrap != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	greetings := cl.greet(ctx, cl.seeds)
	var disagreement error
	for range cl.seeds {
		answer := <-greetings
		if err = answer.err; err != nil {
			disagreement = cmp.Or(disagreement, cl.security.diagnose(answer))
			continue
		}
		// kgo would go on trying the dead ones. It learns of the other brokers from this one.
		cl.seeds = []string{answer.address}
		if cl.kafka, err = cl.newKafka(); err == nil {
			cl.bootstrap = cl.kafka.SeedBrokers()[0]
		}
		return err
	}
	// It says more than the silence of another server does.
	if disagreement != nil {
		return disagreement
	}
	return fmt.Errorf("cannot reach a broker at %s (%w); start one with \"troupe dev\", or give its Kafka address as --bootstrap-server",
		strings.Join(cl.seeds, ","), rootCause(err))
}

// greeting has no error if a broker answers at its address.
type greeting struct {
	address string
	err     error
	// answered is set if the broker got as far as listing its versions.
	answered bool
}

// greet tries every address at once, and sends a greeting for each within greetTimeout.
func (cl *client) greet(ctx context.Context, addresses []string) <-chan greeting {
	greetings := make(chan greeting, len(addresses))
	for _, address := range addresses {
		var answered versionsAnswered
		kafka, err := cl.newKafka(kgo.SeedBrokers(address), kgo.WithHooks(&answered))
		if err != nil {
			greetings <- greeting{address: address, err: err}
			continue
		}
		go func() {
			defer kafka.Close()
			ctx, cancel := context.WithTimeout(ctx, greetTimeout)
			defer cancel()
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{}
			_, err := kafka.SeedBrokers()[0].Request(ctx, request)
			greetings <- greeting{address, err, answered.Load()}
		}()
	}
	return greetings
}

func (cl *client) close() {
	if cl.kafka != nil {
		cl.kafka.Close()
	}
}

// Request makes client a kmsg.Requestor that asks the bootstrap broker.
func (cl *client) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if err := cl.connect(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout+greetTimeout)
	defer cancel()
	response, err := cl.bootstrap.Request(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("the broker did not answer %s (%w); \"troupe cluster status\" shows how the cluster is",
			kmsg.NameForKey(request.Key()), rootCause(err))
	}
	return response, nil
}

// result is what a command found or did. Its JSON is a promise to scripts.
type result interface{ describe(*page) }

func (cl *client) print(r result) error { return writeResult(cl.out, r, cl.json) }

func writeResult(w io.Writer, r result, json bool) error {
	if json {
		return writeJSON(w, r)
	}
	var p page
	r.describe(&p)
	return p.writeTo(w)
}

// only returns the answer to a request about one thing.
func only[T any](answers []T) (answer T, err error) {
	if len(answers) != 1 {
		return answer, fmt.Errorf("the broker gave %d answers to one question; check that it speaks the Kafka protocol", len(answers))
	}
	return answers[0], nil
}
