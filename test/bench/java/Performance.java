import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.tools.ProducerPerformance;

/**
 * Runs Kafka's ProducerPerformance once for each line of its input, which holds the arguments with
 * tabs between them. One JVM serves every run, so that it stays warm.
 */
public final class Performance {
  public static void main(String[] args) throws Exception {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      ProducerPerformance.main(line.split("\t"));
      System.out.println("finished");
    }
  }
}
