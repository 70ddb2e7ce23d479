package job;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Runs one job after another in this JVM, as the driver asks, so that the first can warm it up for the last. */
public final class Runner {
  private static volatile boolean reading;

  /** A job's name, which is that of its output topic too, and its input topics. */
  public record Order(String name, String events, String exposures) {}

  /** Starts a job, and returns what stops it. */
  public interface Starter {
    AutoCloseable start(Order order) throws Exception;
  }

  private Runner() {}

  /** Takes an order from each line of standard input. When that closes, the process ends. */
  public static void serve(Starter starter) {
    try (BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
      AutoCloseable running = () -> {};
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        running.close();
        running = () -> {}; // This lets the last job's state be collected.
        System.gc();
        reading = false;
        String[] words = line.split(" ");
        running = starter.start(new Order(words[0], words[1], words[2]));
      }
    } catch (Exception e) {
      fail(e);
    }
    Runtime.getRuntime().halt(0);
  }

  /** Ends the process. */
  public static void fail(Throwable cause) {
    cause.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  /** Tells the driver when a job has its first record, which starts the clock. */
  static void reading() {
    if (!reading) {
      announce();
    }
  }

  private static synchronized void announce() {
    if (!reading) {
      reading = true;
      System.out.println("reading");
    }
  }
}
