import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The driver for Apache Kafka's own client, 3.x and 4.x. ../../doc.go has the protocol. */
public final class Driver {
    private static final Duration POLL = Duration.ofMillis(200);

    private final Properties config = new Properties();
    private volatile boolean stopping;

    private Driver(String broker, String clientId) {
        config.put("bootstrap.servers", broker);
        config.put("client.id", clientId);
    }

    public static void main(String[] args) {
        var driver = new Driver(args[0], args[1]);
        // After SIGTERM the JVM lives as long as its hooks, and only halt can set its status.
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            driver.stopping = true;
            while (true) {
                LockSupport.park();
            }
        }));
        try {
            driver.run(args[2], args[3], List.of(args).subList(4, args.length));
            Runtime.getRuntime().halt(0);
        } catch (Throwable e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private void run(String command, String topic, List<String> args) throws Exception {
        switch (command) {
            case "produce" -> produce(topic, args);
            case "read" -> read(new TopicPartition(topic, 0), Long.parseLong(args.get(0)), args.get(1));
            case "join" -> join(topic, args.get(0));
            default -> throw new IllegalArgumentException(command);
        }
    }

    private void produce(String topic, List<String> codecs) throws Exception {
        var stdin = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var records = stdin.lines().map(line -> line.split(" ")).toList();
        for (int partition = 0; partition < codecs.size(); partition++) {
            config.put("compression.type", codecs.get(partition));
            try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
                var sent = new ArrayList<Future<RecordMetadata>>();
                for (var record : records) {
                    sent.add(producer.send(new ProducerRecord<>(topic, partition, record[0], record[1])));
                }
                for (var answer : sent) {
                    answer.get();
                }
            }
        }
    }

    private void read(TopicPartition partition, long offset, String maxBytes) {
        config.put("max.partition.fetch.bytes", maxBytes);
        config.put("auto.offset.reset", "none");
        try (var consumer = consumer()) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, offset);
            for (long reported = -1; !stopping; ) {
                poll(consumer);
                long position = consumer.position(partition);
                if (position != reported && position == consumer.endOffsets(List.of(partition)).get(partition)) {
                    System.out.println("end " + position);
                    reported = position;
                }
            }
        }
    }

    private void join(String topic, String group) {
        config.put("group.id", group);
        config.put("auto.offset.reset", "earliest");
        config.put("heartbeat.interval.ms", "500");
        config.put("auto.commit.interval.ms", "200");
        try (var consumer = consumer()) {
            consumer.subscribe(List.of(topic));
            while (!stopping) {
                poll(consumer);
            }
        }
    }

    private KafkaConsumer<String, String> consumer() {
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    private static void poll(KafkaConsumer<String, String> consumer) {
        for (var r : consumer.poll(POLL)) {
            System.out.println("record " + r.partition() + " " + r.offset() + " " + r.key() + " " + r.value());
        }
    }
}
