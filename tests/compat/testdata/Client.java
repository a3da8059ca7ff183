import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.reflect.InvocationTargetException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.internals.Exit;
import org.slf4j.LoggerFactory;

/**
 * Lends Kafka's producer, consumer and tools to java_test.go. Each line of input is a JSON request,
 * and gets one line of output with the same id. All judging is left to the Go side.
 */
public class Client {
    record Header(String key, byte[] value) {}

    record Message(int partition, long offset, long timestamp, byte[] key, byte[] value, List<Header> headers) {}

    /** Requests with equal sessions share a producer or consumer. */
    record Session(Map<String, Object> config, String topic, int partitions, String input) {}

    enum Action { send, poll, position, commit, close, tool, init, begin, consume, commitTransaction, abortTransaction, closeProducer }

    /** A command is a tool's main class and its arguments. */
    record Request(long id, Action action, Session session, Message message, long offset, List<String> command) {}

    record Printed(String stdout, String stderr) {}

    record Reply(long id, String error, Object result) {}

    /** Thrown in place of a tool's exit. */
    static class Exited extends Error {}

    /** The status of the running tool's first exit. Some catch Exited, and then exit again with 1. */
    static Integer exitStatus;

    static final ObjectMapper JSON = new ObjectMapper();
    static final PrintStream REPLIES = System.out;
    static final Map<Session, KafkaProducer<byte[], byte[]>> PRODUCERS = new ConcurrentHashMap<>();
    static final Map<Session, KafkaConsumer<byte[], byte[]>> CONSUMERS = new ConcurrentHashMap<>();

    /** Each session has a thread. Tools have no session, so they share one and run one at a time. */
    static final Map<Session, Executor> THREADS = new HashMap<>();

    public static void main(String[] args) throws IOException {
        // The clients' log must stay on the real standard error while a tool has taken System.err.
        System.setProperty("org.slf4j.simpleLogger.cacheOutputStream", "true");
        LoggerFactory.getLogger(Client.class);
        Exit.setExitProcedure((status, message) -> {
            exitStatus = exitStatus == null ? status : exitStatus;
            throw new Exited();
        });

        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var request = JSON.readValue(line, Request.class);
            if (request.action == Action.send) {
                send(request);
            } else {
                THREADS.computeIfAbsent(request.session, session -> Executors.newSingleThreadExecutor())
                    .execute(() -> reply(perform(request)));
            }
        }
    }

    static void send(Request request) {
        try {
            var producer = producer(request.session);
            var message = request.message;
            var record = new ProducerRecord<>(
                request.session.topic, message.partition, message.timestamp, message.key, message.value);
            if (message.headers != null) {
                message.headers.forEach(header -> record.headers().add(header.key, header.value));
            }
            producer.send(record, (stored, e) -> reply(new Reply(request.id, e == null ? null : e.toString(), stored.offset())));
        } catch (RuntimeException e) {
            reply(new Reply(request.id, e.toString(), null));
        }
    }

    static Reply perform(Request request) {
        var session = request.session;
        try {
            Object result = null;
            switch (request.action) {
                case poll -> result = poll(consumer(session));
                case position -> result = consumer(session).position(first(session));
                case commit -> consumer(session).commitSync(Map.of(first(session), new OffsetAndMetadata(request.offset)));
                case close -> CONSUMERS.remove(session).close();
                case tool -> result = runTool(request.command);
                case init -> producer(session).initTransactions();
                case begin -> producer(session).beginTransaction();
                case consume -> consumeInTransaction(session);
                case commitTransaction -> producer(session).commitTransaction();
                case abortTransaction -> producer(session).abortTransaction();
                case closeProducer -> PRODUCERS.remove(session).close(Duration.ZERO);
            }
            return new Reply(request.id, null, result);
        } catch (InvocationTargetException e) {
            return new Reply(request.id, e.getCause().toString(), null);
        } catch (ReflectiveOperationException | RuntimeException e) {
            return new Reply(request.id, e.toString(), null);
        }
    }

    static TopicPartition first(Session session) {
        return new TopicPartition(session.topic, 0);
    }

    static KafkaProducer<byte[], byte[]> producer(Session session) {
        return PRODUCERS.computeIfAbsent(session,
            absent -> new KafkaProducer<>(session.config, new ByteArraySerializer(), new ByteArraySerializer()));
    }

    static void consumeInTransaction(Session session) {
        var consumer = consumer(session);
        var polled = consumer.poll(Duration.ZERO);
        while (polled.isEmpty()) {
            polled = consumer.poll(Duration.ofMillis(250));
        }
        producer(session).sendOffsetsToTransaction(polled.nextOffsets(), consumer.groupMetadata());
    }

    static KafkaConsumer<byte[], byte[]> consumer(Session session) {
        return CONSUMERS.computeIfAbsent(session, Client::newConsumer);
    }

    static KafkaConsumer<byte[], byte[]> newConsumer(Session session) {
        var consumer = new KafkaConsumer<>(session.config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        if (session.config.containsKey("group.id")) {
            consumer.subscribe(List.of(session.input == null ? session.topic : session.input));
        } else {
            var partitions = IntStream.range(0, session.partitions).mapToObj(p -> new TopicPartition(session.topic, p)).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
        }
        return consumer;
    }

    static List<Message> poll(KafkaConsumer<byte[], byte[]> consumer) {
        var polled = new ArrayList<Message>();
        for (var record : consumer.poll(Duration.ofMillis(250))) {
            var headers = new ArrayList<Header>();
            record.headers().forEach(header -> headers.add(new Header(header.key(), header.value())));
            polled.add(new Message(
                record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), headers));
        }
        return polled;
    }

    static Printed runTool(List<String> command) throws ReflectiveOperationException {
        var stdout = new ByteArrayOutputStream();
        var stderr = new ByteArrayOutputStream();
        var log = System.err;
        exitStatus = null;
        System.setOut(new PrintStream(stdout));
        System.setErr(new PrintStream(stderr));
        try {
            Object args = command.subList(1, command.size()).toArray(String[]::new);
            Class.forName(command.get(0)).getMethod("main", String[].class).invoke(null, args);
        } catch (InvocationTargetException e) {
            if (!(e.getCause() instanceof Exited)) {
                throw e;
            }
            if (exitStatus != 0) {
                throw new IllegalStateException("exit status " + exitStatus + ": " + stderr);
            }
        } finally {
            System.setOut(REPLIES);
            System.setErr(log);
        }
        return new Printed(stdout.toString(), stderr.toString());
    }

    static void reply(Reply reply) {
        try {
            REPLIES.println(JSON.writeValueAsString(reply));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
