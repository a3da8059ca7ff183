import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs the errands of libraries_test.go with Kafka's own client, of 3.9 or 4.4. */
public class Application {
    record Errand(String action, String topic, int partitions, String retention, String group, List<String> values, List<Long> offsets, boolean commit) {}

    record Polled(int partition, long offset, String value) {}

    final String bootstrap;
    final Admin admin;
    final KafkaProducer<String, String> producer;
    KafkaProducer<String, String> transactor;
    KafkaConsumer<String, String> consumer;

    Application(String bootstrap) {
        this.bootstrap = bootstrap;
        admin = Admin.create(config(Map.of()));
        producer = newProducer(Map.of());
    }

    public static void main(String[] args) throws IOException {
        var json = new ObjectMapper();
        var application = new Application(args[0]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            Map<String, ?> outcome;
            try {
                outcome = application.run(json.readValue(line, Errand.class));
            } catch (Exception e) {
                outcome = Map.of("error", e.toString());
            }
            System.out.println(json.writeValueAsString(outcome));
        }
    }

    Map<String, ?> run(Errand e) throws Exception {
        switch (e.action) {
            case "create" -> admin.createTopics(List.of(
                new NewTopic(e.topic, e.partitions, (short) 3).configs(Map.of("retention.ms", e.retention)))).all().get();
            case "grow" -> admin.createPartitions(Map.of(e.topic, NewPartitions.increaseTo(e.partitions))).all().get();
            case "describe" -> {
                var resource = new ConfigResource(ConfigResource.Type.TOPIC, e.topic);
                return Map.of(
                    "partitions", admin.describeTopics(List.of(e.topic)).allTopicNames().get().get(e.topic).partitions().size(),
                    "retention", admin.describeConfigs(List.of(resource)).all().get().get(resource).get("retention.ms").value());
            }
            case "list" -> {
                return Map.of("topics", admin.listTopics().names().get());
            }
            case "delete" -> admin.deleteTopics(List.of(e.topic)).all().get();
            case "send" -> send(producer, e);
            case "subscribe" -> {
                consumer = new KafkaConsumer<>(
                    config(Map.of("group.id", e.group, "auto.offset.reset", "earliest", "enable.auto.commit", "false", "isolation.level", "read_committed")),
                    new StringDeserializer(), new StringDeserializer());
                consumer.subscribe(List.of(e.topic));
            }
            case "poll" -> {
                var records = new ArrayList<Polled>();
                consumer.poll(Duration.ofMillis(200)).forEach(r -> records.add(new Polled(r.partition(), r.offset(), r.value())));
                return Map.of("records", records);
            }
            case "commit" -> consumer.commitSync(offsets(e));
            case "leave" -> consumer.close();
            case "transact" -> transact(e);
            default -> throw new IllegalArgumentException(e.action);
        }
        return Map.of();
    }

    void transact(Errand e) throws Exception {
        if (transactor == null) {
            transactor = newProducer(Map.of("transactional.id", e.group));
            transactor.initTransactions();
        }
        transactor.beginTransaction();
        send(transactor, e);
        transactor.sendOffsetsToTransaction(offsets(e), consumer.groupMetadata());
        if (e.commit) {
            transactor.commitTransaction();
        } else {
            transactor.abortTransaction();
        }
    }

    static void send(KafkaProducer<String, String> by, Errand e) throws Exception {
        var sends = new ArrayList<Future<?>>();
        for (var value : e.values) {
            sends.add(by.send(new ProducerRecord<>(e.topic, sends.size(), null, value)));
        }
        for (var sent : sends) {
            sent.get();
        }
    }

    static Map<TopicPartition, OffsetAndMetadata> offsets(Errand e) {
        var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
        e.offsets.forEach(offset -> offsets.put(new TopicPartition(e.topic, offsets.size()), new OffsetAndMetadata(offset)));
        return offsets;
    }

    KafkaProducer<String, String> newProducer(Map<String, Object> settings) {
        return new KafkaProducer<>(config(settings), new StringSerializer(), new StringSerializer());
    }

    Map<String, Object> config(Map<String, Object> settings) {
        var config = new HashMap<>(settings);
        config.put("bootstrap.servers", bootstrap);
        return config;
    }
}
