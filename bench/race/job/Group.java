package job;

/** What a row of output is about. An arm is an experiment and a variant, with the separator between them. */
public record Group(long minute, String arm, String event) {
  static final String SEPARATOR = "\t";
  static final long MINUTE_MILLIS = 60_000;

  /** Returns the group of an event in an arm. */
  public static Group of(String arm, byte[] event) {
    return new Group(Math.floorDiv(Fact.time(event), MINUTE_MILLIS), arm, Fact.name(event));
  }

  /** Returns the minute, experiment, variant and event as one text. */
  public String key() {
    return minute + SEPARATOR + arm + SEPARATOR + event;
  }
}
