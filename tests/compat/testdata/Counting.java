import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A source connector that writes 1, 2, 3 and so on to "topic", up to the number in the file "limit". */
public class Counting extends SourceConnector {
    private static final Map<String, String> PARTITION = Map.of("counter", "only");

    private Map<String, String> config;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public void start(Map<String, String> config) { this.config = config; }
    @Override public Class<? extends Task> taskClass() { return Counter.class; }
    @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(config); }
    @Override public void stop() {}

    public static class Counter extends SourceTask {
        private Map<String, String> config;
        private long last;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override
        public void start(Map<String, String> config) {
            this.config = config;
            Map<String, Object> offset = context.offsetStorageReader().offset(PARTITION);
            last = offset == null ? 0 : (Long) offset.get("last");
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            if (last >= limit()) {
                Thread.sleep(50);
                return null;
            }
            last++;
            return List.of(new SourceRecord(PARTITION, Map.of("last", last), config.get("topic"), Schema.STRING_SCHEMA, Long.toString(last)));
        }

        private long limit() {
            try {
                return Long.parseLong(Files.readString(Path.of(config.get("limit"))));
            } catch (java.io.IOException e) {
                throw new java.io.UncheckedIOException(e);
            }
        }
    }
}
