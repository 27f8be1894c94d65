import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Counts clicks, whose key is a user and whose value is a page: for each user, and for each page in
 * each minute. Its arguments are the broker and the state directory. It prints "restored STORE
 * PARTITION RECORDS" after each restore, and exits 1 if Streams gives up.
 */
public final class Counts {
    private Counts() {}

    public static void main(String[] args) {
        var streams = new KafkaStreams(topology(), config(args[0], args[1]));
        streams.setGlobalStateRestoreListener(new RestorePrinter());
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static Topology topology() {
        var builder = new StreamsBuilder();
        var clicks = builder.<String, String>stream("clicks");
        clicks.groupByKey()
                .count(Materialized.as("users"))
                .toStream()
                .mapValues(count -> count.toString())
                .to("user-counts");
        // The grace is longer than the input, so no order of arrival drops a click.
        clicks.groupBy((user, page) -> page, Grouped.as("pages"))
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
                .count(Materialized.as("pages"))
                .toStream()
                .map((page, count) -> KeyValue.pair(page.key() + "@" + page.window().start(), count.toString()))
                .to("page-counts");
        return builder.build();
    }

    private static Properties config(String broker, String stateDir) {
        var config = new Properties();
        config.put("bootstrap.servers", broker);
        config.put("state.dir", stateDir);
        config.put("application.id", "counts");
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        // Without a cache every click gives a count, so that each can be checked.
        config.put("statestore.cache.max.bytes", 0);
        // A static member takes the place of one that was killed, without waiting for its session.
        config.put("group.instance.id", "only");
        config.put("reconnect.backoff.max.ms", 100);
        config.put("repartition.purge.interval.ms", 1000);
        return config;
    }

    private static final class RestorePrinter implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

        @Override
        public void onRestoreEnd(TopicPartition partition, String store, long records) {
            System.out.println("restored " + store + " " + partition.partition() + " " + records);
        }
    }
}
