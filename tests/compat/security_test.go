package compat_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/troupe/troupe/internal/certificates/certificatestest"
	"github.com/troupe/troupe/tests/compat/cluster"
)

// password has what SCRAM escapes in names, and what it might be tempted to normalise.
const password = "pa,ss=wörd ①"

// secured is three brokers with ACLs, whose listeners are SSL, which needs a certificate, and SASL_SSL.
type secured struct {
	devAddresses
	ctx       context.Context
	binary    cluster.Troupe
	authority *certificatestest.Authority
}

func startSecured(t *testing.T) *secured {
	s := &secured{ctx: patientContext(t), binary: troupeUnderTest(t)}
	var err error
	s.authority, err = certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	files, err := s.authority.Issue("broker")
	require.NoError(t, err)
	_, s.devAddresses = startDev(t, s.binary.Command("dev", "--data-dir", t.TempDir(), "--listen", "SSL://127.0.0.1:0,SASL_SSL://127.0.0.1:0",
		"--tls-cert", files.Certificate, "--tls-key", files.Key, "--tls-ca", files.Authorities,
		"--set", "ssl.client.auth=required", "--set", "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"--set", "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "--set", "super.users=User:ANONYMOUS;User:admin"))
	return s
}

// administer runs a command of troupe's through the plaintext listener, with the password as its input.
func (s *secured) administer(t *testing.T, line string) string {
	t.Helper()
	cmd := s.binary.Command(append(strings.Fields(line), "-b", s.BootstrapServers)...)
	cmd.Stdin = strings.NewReader(password)
	return output(t, cmd)
}

// awaitEverywhere waits until a command prints want, whichever broker it asks. They learn of a change in turn.
func (s *secured) awaitEverywhere(t *testing.T, line, want string) {
	t.Helper()
	for broker := range strings.SplitSeq(s.BootstrapServers, ",") {
		require.NoError(t, cluster.Await(s.ctx, func() error {
			if printed := output(t, s.binary.Command(append(strings.Fields(line), "-b", broker)...)); !strings.Contains(printed, want) {
				return fmt.Errorf("%s printed no %q in:\n%s", line, want, printed)
			}
			return nil
		}))
	}
}

func (s *secured) javaLogin(mechanism, user, password string) map[string]string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return map[string]string{
		"bootstrap.servers": s.Listeners["SASL_SSL"], "security.protocol": "SASL_SSL", "sasl.mechanism": mechanism,
		"ssl.truststore.type": "PEM", "ssl.truststore.location": s.authority.File,
		"sasl.jaas.config": fmt.Sprintf(`org.apache.kafka.common.security.%s required username="%s" password="%s";`, module, user, password),
	}
}

func (s *secured) kcat(mechanism, user, password string, args ...string) *exec.Cmd {
	return exec.CommandContext(s.ctx, "kcat", append(args, "-b", s.Listeners["SASL_SSL"], "-X", "security.protocol=SASL_SSL",
		"-X", "ssl.ca.location="+s.authority.File, "-X", "sasl.mechanisms="+mechanism, "-X", "sasl.username="+user, "-X", "sasl.password="+password)...)
}

func (s *secured) franz(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	trust := x509.NewCertPool()
	require.True(t, trust.AppendCertsFromPEM([]byte(textOf(t, s.authority.File))))
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.Split(s.Listeners["SASL_SSL"], ",")...), kgo.DialTLSConfig(&tls.Config{RootCAs: trust}))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// writeProperties escapes what is not ASCII, since Java reads the file as Latin-1.
func writeProperties(t *testing.T, config map[string]string) string {
	t.Helper()
	var text strings.Builder
	for key, value := range config {
		fmt.Fprintf(&text, "%s=%s\n", key, strings.ReplaceAll(strings.Trim(fmt.Sprintf("%+q", value), `"`), `\"`, `"`))
	}
	path := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

func TestClientsConnectWithTLSAndSASL(t *testing.T) {
	const partitions = 3 // One for each broker to lead.
	s := startSecured(t)
	s.administer(t, "user create app")
	s.administer(t, "acl add --principal app --principal CN=app --role producer,consumer --topic app. --group app. --prefixed")
	s.awaitEverywhere(t, "acl list", "User:app")
	newTopic := func(t *testing.T, name string) string {
		s.administer(t, fmt.Sprintf("topic create app.%s --partitions %d", name, partitions))
		return "app." + name
	}
	sent := []string{"0", "1", "2"}

	j := startJVM(t, s.ctx, s)
	certificate, err := s.authority.Issue("app")
	require.NoError(t, err)
	for name, config := range map[string]map[string]string{
		"SCRAM-SHA-256": s.javaLogin("SCRAM-SHA-256", "app", password),
		"SCRAM-SHA-512": s.javaLogin("SCRAM-SHA-512", "app", password),
		"PLAIN":         s.javaLogin("PLAIN", "app", password),
		"mutual": {
			"bootstrap.servers": s.Listeners["SSL"], "security.protocol": "SSL", "ssl.truststore.type": "PEM", "ssl.truststore.location": s.authority.File,
			"ssl.keystore.type": "PEM", "ssl.keystore.key": textOf(t, certificate.Key), "ssl.keystore.certificate.chain": textOf(t, certificate.Certificate),
		},
	} {
		t.Run("java/"+name, func(t *testing.T) {
			topic := newTopic(t, "java."+name)
			session := &javaSession{Config: map[string]string{"group.id": topic, "auto.offset.reset": "earliest"}, Topic: topic, jvm: j}
			maps.Copy(session.Config, config)
			for partition, value := range sent {
				require.NoError(t, produce(s.ctx, session, topic, []record{{Partition: int32(partition), Timestamp: anHourAgo, Value: []byte(value)}}))
			}
			polls, err := session.pollFor(len(sent))
			require.NoError(t, err)
			require.ElementsMatch(t, sent, convert(slices.Concat(polls...), func(r record) string { return string(r.Value) }))
			require.NoError(t, session.close())

			// The file that suits Java suits troupe.
			read := output(t, s.binary.Command("consume", topic, "--until-end", "--command-config", writeProperties(t, config)))
			require.ElementsMatch(t, sent, strings.Fields(read))
		})
	}
	t.Run("java/refused", func(t *testing.T) {
		refused := func(password, topic string) error {
			return produce(s.ctx, &javaSession{Config: s.javaLogin("SCRAM-SHA-512", "app", password), Topic: topic, jvm: j}, topic, []record{{Timestamp: anHourAgo}})
		}
		require.ErrorContains(t, refused("wrong", "app.java.PLAIN"), "SaslAuthenticationException")
		require.ErrorContains(t, refused(password, "other"), "TopicAuthorizationException")
	})

	for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run("librdkafka/"+mechanism, func(t *testing.T) {
			topic := newTopic(t, "kcat."+mechanism)
			for _, value := range sent {
				write := s.kcat(mechanism, "app", password, "-P", "-t", topic, "-p", value)
				write.Stdin = strings.NewReader(value)
				output(t, write)
			}
			require.ElementsMatch(t, sent, strings.Fields(output(t, s.kcat(mechanism, "app", password, "-e", "-q", "-X", "auto.offset.reset=earliest", "-G", topic, topic))))
		})
	}
	t.Run("librdkafka/refused", func(t *testing.T) {
		printed, err := s.kcat("SCRAM-SHA-512", "app", "wrong", "-L", "-m", "2").CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(printed), "SASL authentication error")
	})

	login := scram.Auth{User: "app", Pass: password}
	for _, mechanism := range []sasl.Mechanism{login.AsSha256Mechanism(), login.AsSha512Mechanism()} {
		t.Run("franz-go/"+mechanism.Name(), func(t *testing.T) {
			topic := newTopic(t, "franz."+mechanism.Name())
			client := s.franz(t, kgo.SASL(mechanism), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic))
			for partition, value := range sent {
				require.NoError(t, client.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(value)}).FirstErr())
			}
			var read []string
			for len(read) < len(sent) {
				fetches := client.PollFetches(s.ctx)
				require.NoError(t, fetches.Err())
				fetches.EachRecord(func(r *kgo.Record) { read = append(read, string(r.Value)) })
			}
			require.ElementsMatch(t, sent, read)
		})
	}
	t.Run("franz-go/refused", func(t *testing.T) {
		require.ErrorIs(t, s.franz(t, kgo.SASL(scram.Auth{User: "app", Pass: "wrong"}.AsSha512Mechanism())).Ping(s.ctx), kerr.SaslAuthenticationFailed)
	})

	t.Run("troupe reads the stores of keytool", func(t *testing.T) {
		for format, want := range map[string]string{"PKCS12": "app.java.PLAIN", "JKS": "keytool -importkeystore"} {
			config := s.javaLogin("PLAIN", "app", password)
			store := filepath.Join(t.TempDir(), "truststore.jks")
			outputs(t, exec.CommandContext(s.ctx, "keytool", "-importcert", "-noprompt", "-file", s.authority.File,
				"-keystore", store, "-storetype", format, "-storepass", "changeit"))
			config["ssl.truststore.type"], config["ssl.truststore.location"], config["ssl.truststore.password"] = format, store, "changeit"
			printed, _ := s.binary.Command("topic", "list", "--command-config", writeProperties(t, config)).CombinedOutput() // The text tells which.
			require.Contains(t, string(printed), want)
		}
	})
}

// Bootstrap is the plaintext listener.
func (s *secured) Bootstrap() string { return s.BootstrapServers }
