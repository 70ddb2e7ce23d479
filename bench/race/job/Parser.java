package job;

import com.alibaba.fastjson2.JSONFactory;
import com.alibaba.fastjson2.JSONReader;
import com.alibaba.fastjson2.util.Fnv;
import com.dynatrace.hash4j.hashing.Hasher64;
import com.dynatrace.hash4j.hashing.Hashing;
import java.util.concurrent.TimeUnit;

/** Turns a record's JSON into a fact in one pass. It builds no tree, and no strings for the fields' names. */
public final class Parser {
  private static final Hasher64 HASHER = Hashing.komihash5_0();
  private static final long USER_ID = Fnv.hashCode64("user_id");
  private static final long TIME = Fnv.hashCode64("time");
  private static final long ID = Fnv.hashCode64("id");
  private static final long EVENT = Fnv.hashCode64("event");
  private static final long EXPERIMENT = Fnv.hashCode64("experiment");
  private static final long VARIANT = Fnv.hashCode64("variant");
  private static final long PROPERTIES = Fnv.hashCode64("properties");
  private static final long REVENUE = Fnv.hashCode64("revenue");

  private final JSONReader.Context context = JSONFactory.createReadContext();

  /** Takes the Kafka record's value and time. */
  public byte[] parse(byte[] json, long logTime) {
    Runner.reading();
    long user = 0;
    long time = logTime;
    long id = Fact.NO_ID;
    double revenue = 0;
    String event = null;
    String experiment = null;
    String variant = null;
    try (JSONReader reader = JSONReader.of(json, context)) {
      reader.nextIfObjectStart();
      while (!reader.nextIfObjectEnd()) {
        long field = reader.readFieldNameHashCode();
        if (field == USER_ID) {
          user = HASHER.hashCharsToLong(reader.readString());
        } else if (field == TIME) {
          time = reader.readOffsetDateTime().toInstant().toEpochMilli();
        } else if (field == ID) {
          id = HASHER.hashCharsToLong(reader.readString());
        } else if (field == EVENT) {
          event = reader.readString();
        } else if (field == PROPERTIES) {
          revenue = revenue(reader);
        } else if (field == EXPERIMENT) {
          experiment = reader.readString();
        } else if (field == VARIANT) {
          variant = reader.readString();
        } else {
          reader.skipValue();
        }
      }
    }
    if (event == null) {
      return Fact.exposure(user, time, experiment, variant);
    }
    // An id repeats only among one user's events.
    long key = id == Fact.NO_ID ? id : id + 31 * user;
    return Fact.event(user, time, key, revenue, (int) TimeUnit.MILLISECONDS.toDays(logTime), event);
  }

  private static double revenue(JSONReader reader) {
    double revenue = 0;
    reader.nextIfObjectStart();
    while (!reader.nextIfObjectEnd()) {
      if (reader.readFieldNameHashCode() == REVENUE) {
        revenue = reader.readDoubleValue();
      } else {
        reader.skipValue();
      }
    }
    return revenue;
  }
}
