import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.tools.AclCommand;
import org.apache.kafka.tools.ConfigCommand;

/**
 * Runs Kafka's tools and its Java client, one command after another, so that a test pays for one
 * JVM. A command is a line of stdin with tabs between its words. What it prints ends with a line
 * "exit CODE".
 */
public final class Shell {
    private static final Duration POLL = Duration.ofMillis(10);

    /** Stands in for the end of a tool's process. It is an Error so that the tool lets it pass. */
    private static final class Exited extends Error {
        private static final long serialVersionUID = 1;
    }

    private static Integer code;

    public static void main(String[] unused) throws IOException {
        Exit.setExitProcedure((status, message) -> {
            code = code == null ? status : code;
            throw new Exited();
        });
        var commands = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = commands.readLine()) != null; ) {
            String[] words = line.split("\t");
            code = null;
            try {
                run(words[0], Arrays.copyOfRange(words, 1, words.length));
            } catch (Exited e) {
                // It has left its code.
            } catch (Exception e) {
                for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                    System.out.println(cause);
                }
                code = 1;
            }
            System.out.println("\nexit " + (code == null ? 0 : code));
        }
    }

    private static void run(String command, String[] args) throws Exception {
        switch (command) {
            case "kafka-configs" -> ConfigCommand.main(args);
            case "kafka-acls" -> AclCommand.main(args);
            case "produce" -> produce(args[0], args[1], List.of(args).subList(2, args.length));
            case "consume" -> consume(args[0], args[1], args[2], Integer.parseInt(args[3]));
            case "relay" -> relay(args[0], args[1], args[2], Integer.parseInt(args[3]));
            default -> throw new IllegalArgumentException(command);
        }
    }

    private static KafkaProducer<String, String> producer(String file) throws IOException {
        return new KafkaProducer<>(Utils.loadProps(file), new StringSerializer(), new StringSerializer());
    }

    private static KafkaConsumer<String, String> consumer(String file, String topic, String group) throws IOException {
        Properties config = Utils.loadProps(file);
        config.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest", "fetch.max.wait.ms", "20"));
        var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    private static void produce(String file, String topic, List<String> values) throws Exception {
        try (var producer = producer(file)) {
            for (String value : values) {
                producer.send(new ProducerRecord<>(topic, value)).get();
            }
        }
    }

    private static void consume(String file, String topic, String group, int count) throws IOException {
        try (var consumer = consumer(file, topic, group)) {
            while (count > 0) {
                count -= print(consumer);
            }
            consumer.commitSync();
        }
    }

    /** Sends 0, 1, 2 and so on, and reads them back, until both clients have logged in again so often. */
    private static void relay(String file, String topic, String group, int times) throws Exception {
        try (var producer = producer(file); var consumer = consumer(file, topic, group)) {
            List<Future<RecordMetadata>> sent = new ArrayList<>();
            int read = 0;
            while (Math.min(logins(producer.metrics()), logins(consumer.metrics())) < times) {
                sent.add(producer.send(new ProducerRecord<>(topic, String.valueOf(sent.size()))));
                read += print(consumer);
            }
            for (var answer : sent) {
                answer.get();
            }
            while (read < sent.size()) {
                read += print(consumer);
            }
            System.out.println("sent " + sent.size());
        }
    }

    private static int print(KafkaConsumer<String, String> consumer) {
        var records = consumer.poll(POLL);
        records.forEach(record -> System.out.println(record.value()));
        return records.count();
    }

    private static double logins(Map<MetricName, ? extends Metric> metrics) {
        var found = metrics.values().stream().filter(metric -> metric.metricName().name().equals("successful-reauthentication-total"));
        return found.mapToDouble(metric -> (Double) metric.metricValue()).max().orElseThrow();
    }
}
