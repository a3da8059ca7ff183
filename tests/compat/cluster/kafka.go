package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka runs Apache Kafka, each process both broker and KRaft controller.
type Kafka struct {
	// Version is the release that pom.xml names.
	Version string
	// Brief gives up the brokers' top speed for a cheap start, and logs only warnings.
	Brief bool

	classpath string
}

// brokerFlags are those of kafka-server-start.sh and kafka-run-class.sh, less
// JMX, which would listen beyond loopback, and the garbage collector's log.
var brokerFlags = []string{
	"-Xms1G", "-Xmx1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
	"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent",
	"-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// Clusters never meet, so they can share an id.
const kafkaClusterID = "dHJvdXBlLXJlZmVyZWUtMQ"

// FindKafka finds the jars that the Makefile has fetched.
func FindKafka(ctx context.Context) (Kafka, error) { return FindJars(ctx, "kafka") }

// FindJars is FindKafka for another folder of .cache, which may hold a client but no broker.
func FindJars(ctx context.Context, folder string) (Kafka, error) {
	root, err := Root(ctx)
	if err != nil {
		return Kafka{}, err
	}
	dir := filepath.Join(root, ".cache", folder)
	clients, err := fs.Glob(os.DirFS(dir), "kafka-clients-*.jar")
	if err != nil || len(clients) != 1 {
		return Kafka{}, fmt.Errorf("%s does not hold Kafka's jars; run `make .cache/%s` in %s", dir, folder, root)
	}
	version := strings.TrimSuffix(strings.TrimPrefix(clients[0], "kafka-clients-"), ".jar")
	return Kafka{Version: version, classpath: filepath.Join(dir, "*")}, nil
}

// Compile compiles source files into dir, and returns a Kafka whose Java can
// run them.
func (k Kafka) Compile(ctx context.Context, dir string, sources ...string) (Kafka, error) {
	javac := k.Java(ctx, "com.sun.tools.javac.Main", append([]string{"-proc:none", "-d", dir}, sources...)...)
	if output, err := javac.CombinedOutput(); err != nil {
		return Kafka{}, fmt.Errorf("compile %s: %w\n%s", sources, err, output)
	}
	k.classpath += string(filepath.ListSeparator) + dir
	return k, nil
}

// Provide lets Java's ServiceLoader find a class that Compile has made.
func (k Kafka) Provide(service, class string) error {
	paths := filepath.SplitList(k.classpath)
	dir := filepath.Join(paths[len(paths)-1], "META-INF", "services")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, service), []byte(class), 0o600)
}

// Java returns a command that runs a class beside Kafka's jars, on a JVM tuned
// to start quickly.
func (k Kafka) Java(ctx context.Context, main string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "java", append([]string{
		"-Xmx512M", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", k.classpath, main,
	}, args...)...)
}

// JavaVersion returns the JVM's name and release, such as "openjdk 17.0.15".
func (Kafka) JavaVersion(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "java", "--version").Output()
	if err != nil {
		return "", fmt.Errorf("java --version: %w; Kafka needs a JDK 17 or later on PATH", err)
	}
	words := strings.Fields(string(output))
	return strings.Join(words[:min(2, len(words))], " "), nil
}

func (Kafka) String() string { return "Kafka" }

func (k Kafka) command(ctx context.Context, b *Broker) (*exec.Cmd, error) {
	config := b.DataDir + ".properties"
	if _, err := os.Stat(b.DataDir); errors.Is(err, fs.ErrNotExist) {
		if err := k.format(ctx, b, config); err != nil {
			return nil, err
		}
	}
	if k.Brief {
		return k.Java(context.WithoutCancel(ctx), "kafka.Kafka", config), nil
	}
	return exec.Command("java", slices.Concat(brokerFlags, []string{
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-Djava.io.tmpdir=" + filepath.Dir(config), // A JVM that is killed leaves its native libraries there.
		"-cp", k.classpath, "kafka.Kafka", config,
	})...), nil
}

func (k Kafka) format(ctx context.Context, b *Broker, config string) error {
	voters := b.cluster.peers("@", func(voter *Broker) string { return voter.peerAddr })
	properties := fmt.Sprintf(`process.roles=broker,controller
node.id=%d
log.dirs=%s
%s
controller.listener.names=CONTROLLER
controller.quorum.voters=%s
%s
`, b.ID, b.DataDir, kafkaListeners(b), voters, strings.Join(b.cluster.settings, "\n"))
	if err := os.WriteFile(config, []byte(properties), 0o600); err != nil {
		return err
	}
	format := k.Java(ctx, "kafka.tools.StorageTool", "format", "--cluster-id", kafkaClusterID, "--config", config)
	if output, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("kafka-storage format: %w\n%s", err, output)
	}
	return nil
}

// kafkaListeners returns the properties that say where b listens. A listener has one
// advertised address for all who dial it, and a broker dials its peers by the name of its
// own inter-broker listener. So where there are links, each broker has a name to itself.
func kafkaListeners(b *Broker) string {
	if b.identity != "" {
		// Go's TLS takes this cipher. Left to itself the JVM takes AES-256, which would cost Kafka more.
		// The kernel sizes the sockets' buffers, as it does Troupe's. At Kafka's fixed sizes, loopback
		// drops TLS's many small segments, and the brokers sit idle until those are sent again.
		return fmt.Sprintf(`listeners=SSL://%s,CONTROLLER://%s
listener.security.protocol.map=SSL:SSL,CONTROLLER:SSL
inter.broker.listener.name=SSL
socket.receive.buffer.bytes=-1
socket.send.buffer.bytes=-1
replica.socket.receive.buffer.bytes=-1
ssl.cipher.suites=TLS_AES_128_GCM_SHA256
ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s`, b.Addr, b.peerAddr, b.identity, b.cluster.Credentials.Authority)
	}
	bound := fmt.Sprintf("listeners=PLAINTEXT://%s,CONTROLLER://%s", b.Addr, b.peerAddr)
	if b.SASLAddr != "" {
		bound += ",SASL_PLAINTEXT://" + b.SASLAddr + "\nlistener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
	}
	if b.links == nil {
		return bound
	}
	advertised := "advertised.listeners=PLAINTEXT://" + b.Addr
	protocols := "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	for _, dialer := range b.cluster.Brokers {
		// Kafka requires the broker's own name too, though no peer dials it.
		bind, advertise := b.spareAddr, b.spareAddr
		if link := dialer.LinkTo(b); link != nil {
			bind, advertise = link.target, link.addr
		}
		bound += fmt.Sprintf(",FROM%d://%s", dialer.ID, bind)
		advertised += fmt.Sprintf(",FROM%d://%s", dialer.ID, advertise)
		protocols += fmt.Sprintf(",FROM%d:PLAINTEXT", dialer.ID)
	}
	return fmt.Sprintf("%s\n%s\n%s\ninter.broker.listener.name=FROM%d", bound, advertised, protocols, b.ID)
}

func (Kafka) linkTarget(_ *Broker, free string) string { return free }

func (Kafka) serving(ctx context.Context, b *Broker) error {
	metadata, err := b.Metadata(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(metadata.Brokers, func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == b.ID }) {
		return errors.New("it is still fenced")
	}
	return nil
}

// controller asks the quorum, because KRaft's Metadata names a random broker.
func (Kafka) controller(ctx context.Context, b *Broker) (int32, error) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{
		Topic:      "__cluster_metadata",
		Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}},
	}}
	response, err := ask[*kmsg.DescribeQuorumResponse](ctx, b, request)
	if err != nil {
		return 0, err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return 0, err
	}
	quorum := response.Topics[0].Partitions[0]
	return quorum.LeaderID, kerr.ErrorForCode(quorum.ErrorCode)
}

func (Kafka) partitionGlob(topic string, partition int32) string {
	return fmt.Sprintf("%s-%d", topic, partition)
}

// cleanExit is the JVM's status after its shutdown hooks have run.
func (Kafka) cleanExit() int { return 128 + int(syscall.SIGTERM) }
