package job;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** The bytes in which an event, an exposure or a watermark travels after parsing. They are read in place. */
public final class Fact {
  public static final byte EVENT = 0;
  public static final byte EXPOSURE = 1;
  public static final byte MARK = 2;
  /** The id of an event that has none. */
  public static final long NO_ID = 0;
  /** How far an exposure's time may lie behind those before it in its partition. */
  public static final long DISORDER_MILLIS = 5_000;

  static final VarHandle LONG = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
  static final VarHandle DOUBLE = MethodHandles.byteArrayViewVarHandle(double[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle CHAR = MethodHandles.byteArrayViewVarHandle(char[].class, ByteOrder.LITTLE_ENDIAN);

  // Where each field starts. The kind is the first byte.
  private static final int USER = 1;
  private static final int TIME = 9;
  private static final int ARM = 17;
  private static final int ID = 17;
  private static final int REVENUE = 25;
  private static final int DAY = 33;
  private static final int NAME = 35;

  private Fact() {}

  static byte[] event(long user, long time, long id, double revenue, int day, String name) {
    byte[] fact = withText(EVENT, user, time, NAME, name);
    LONG.set(fact, ID, id);
    DOUBLE.set(fact, REVENUE, revenue);
    CHAR.set(fact, DAY, (char) day);
    return fact;
  }

  static byte[] exposure(long user, long time, String experiment, String variant) {
    return withText(EXPOSURE, user, time, ARM, experiment + Group.SEPARATOR + variant);
  }

  /** Says that an input partition has nothing more up to a time. */
  public static byte[] mark(int input, long time) {
    return withText(MARK, input, time, ARM, "");
  }

  private static byte[] withText(byte kind, long user, long time, int at, String text) {
    byte[] utf8 = text.getBytes(UTF_8);
    byte[] fact = new byte[at + utf8.length];
    fact[0] = kind;
    LONG.set(fact, USER, user);
    LONG.set(fact, TIME, time);
    System.arraycopy(utf8, 0, fact, at, utf8.length);
    return fact;
  }

  public static byte kind(byte[] fact) {
    return fact[0];
  }

  /** Returns the hash of the user's id, or the input of a mark. */
  public static long user(byte[] fact) {
    return (long) LONG.get(fact, USER);
  }

  /** Returns one of so many buckets of users. */
  public static int bucket(byte[] fact, int buckets) {
    return (int) ((user(fact) >>> 32) * buckets >>> 32);
  }

  /** Returns epoch milliseconds. */
  public static long time(byte[] fact) {
    return (long) LONG.get(fact, TIME);
  }

  /** Returns the hash of an event's user and id. */
  public static long id(byte[] event) {
    return (long) LONG.get(event, ID);
  }

  /** Returns the day of the Kafka record's time. */
  public static int day(byte[] event) {
    return (char) CHAR.get(event, DAY);
  }

  static double revenue(byte[] event) {
    return (double) DOUBLE.get(event, REVENUE);
  }

  static String name(byte[] event) {
    return new String(event, NAME, event.length - NAME, UTF_8);
  }

  static String arm(byte[] exposure) {
    return new String(exposure, ARM, exposure.length - ARM, UTF_8);
  }
}
