package job;

import com.alibaba.fastjson2.JSON;
import java.time.Instant;
import java.util.Map;

/**
 * A group's count, revenue, and HyperLogLog of users at precision 14. They share one array, which is changed in place
 * and is its own serial form. A library's sketch would have to be serialized at each write to a store.
 */
public final class Tally {
  private static final int PRECISION = 14;
  private static final int REGISTERS = 1 << PRECISION;
  private static final int COUNT = REGISTERS;
  private static final int REVENUE = COUNT + Long.BYTES;

  private Tally() {}

  public static byte[] empty() {
    return new byte[REVENUE + Double.BYTES];
  }

  public static void add(byte[] tally, byte[] event) {
    increase(tally, 1, Fact.revenue(event));
    long user = Fact.user(event);
    int register = (int) user & REGISTERS - 1;
    tally[register] = (byte) Math.max(tally[register], Long.numberOfTrailingZeros(user >>> PRECISION) + 1);
  }

  /** Adds the total, if there is one, into the part, and returns that. */
  public static byte[] merge(byte[] part, byte[] total) {
    if (total != null) {
      increase(part, count(total), revenue(total));
      for (int i = 0; i < REGISTERS; i++) {
        part[i] = (byte) Math.max(part[i], total[i]);
      }
    }
    return part;
  }

  /** Returns the JSON for a group's key, with the fields of Splitfold's rollups that the race compares. */
  public static byte[] row(String key, byte[] tally) {
    String[] parts = key.split(Group.SEPARATOR, 4);
    return JSON.toJSONBytes(Map.of(
        "rollup", "race",
        "version", count(tally),
        "start", Instant.ofEpochMilli(Long.parseLong(parts[0]) * Group.MINUTE_MILLIS).toString(),
        "group", Map.of("experiment", parts[1], "variant", parts[2], "event", parts[3]),
        "values", Map.of("events", count(tally), "revenue", revenue(tally), "users", users(tally))));
  }

  private static void increase(byte[] tally, long count, double revenue) {
    Fact.LONG.set(tally, COUNT, count(tally) + count);
    Fact.DOUBLE.set(tally, REVENUE, revenue(tally) + revenue);
  }

  private static long count(byte[] tally) {
    return (long) Fact.LONG.get(tally, COUNT);
  }

  private static double revenue(byte[] tally) {
    return (double) Fact.DOUBLE.get(tally, REVENUE);
  }

  /** Ertl's improved estimator, without its term for full registers, which hashes of 64 bits do not need. */
  private static long users(byte[] tally) {
    int[] histogram = new int[Long.SIZE + 2];
    for (int i = 0; i < REGISTERS; i++) {
      histogram[tally[i]]++;
    }
    double sum = 0;
    for (int rank = histogram.length - 1; rank > 0; rank--) {
      sum = (sum + histogram[rank]) / 2;
    }
    double power = (double) histogram[0] / REGISTERS;
    sum += REGISTERS * power;
    for (int k = 0; k < 2 * PRECISION; k++) {
      power *= power;
      sum += REGISTERS * Math.scalb(power, k);
    }
    return Math.round((double) REGISTERS * REGISTERS / (2 * Math.log(2) * sum));
  }
}
