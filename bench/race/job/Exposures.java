package job;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;

/**
 * Each user's earliest exposure to each experiment. The first is in a table under the user's hash, and the others under
 * the keys that follow. An entry packs the time, the arm's number from one, and whether another entry follows.
 */
public final class Exposures {
  private static final long MORE = 1;
  private static final int ARM_BITS = 20;

  private final Table table;
  private final List<String> arms;
  private final Map<String, Integer> numbers = new HashMap<>();

  /** Takes the state, which it then changes. Arms are only ever appended. */
  public Exposures(Table table, List<String> arms) {
    this.table = table;
    this.arms = arms;
    arms.forEach(arm -> numbers.put(arm, numbers.size() + 1));
  }

  public void add(byte[] exposure) {
    String arm = Fact.arm(exposure);
    long time = Fact.time(exposure);
    long entry = (time << ARM_BITS | number(arm)) << 1;
    int experimentLength = arm.indexOf(Group.SEPARATOR) + 1;
    long key = Fact.user(exposure);
    for (long held = table.get(key); held != 0; held = table.get(++key)) {
      if (arm.regionMatches(0, arm(held), 0, experimentLength)) {
        if (time < time(held) || time == time(held) && arm.compareTo(arm(held)) < 0) {
          table.put(key, entry | held & MORE);
        }
        return;
      }
      if ((held & MORE) == 0) {
        table.put(key, held | MORE);
      }
    }
    table.put(key, entry);
  }

  /** Hands on an event with each of its arms. Every exposure that is not after it must have been added. */
  public void attribute(byte[] event, BiConsumer<String, byte[]> credit) {
    long key = Fact.user(event);
    long held;
    do {
      held = table.get(key++);
      if (held != 0 && time(held) <= Fact.time(event)) {
        credit.accept(arm(held), event);
      }
    } while ((held & MORE) != 0);
  }

  private int number(String arm) {
    return numbers.computeIfAbsent(arm, unknown -> {
      // One instance for each arm makes groups quick to compare.
      arms.add(unknown.intern());
      return arms.size();
    });
  }

  private String arm(long entry) {
    return arms.get((int) (entry >> 1 & (1 << ARM_BITS) - 1) - 1);
  }

  private static long time(long entry) {
    return entry >> ARM_BITS + 1;
  }
}
