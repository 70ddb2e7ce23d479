package streams;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import job.Fact;
import job.SeenIds;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** Drops repeated events, holds the others until the exposures' marks have reached them, and tallies each in its arms. */
final class Attribute implements Processor<byte[], byte[], String, byte[]> {
  /** Ids are forgotten without tombstones, so their changelog goes by age, as that of a window store does. */
  static final StoreBuilder<?> IDS = TableStore.builder("ids", SeenIds::new)
      .withLoggingEnabled(Map.of("cleanup.policy", "delete", "retention.ms", String.valueOf(Duration.ofDays(2).toMillis())));
  static final StoreBuilder<?> MARKS = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("marks"), Serdes.Integer(), Serdes.Long());
  /** The keys are time and offset. */
  static final StoreBuilder<?> WAITING =
      Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("waiting"), Serdes.ByteArray(), Serdes.ByteArray());

  private final int exposureInputs;
  private final long[] marks;
  private ProcessorContext<String, byte[]> context;
  private KeyValueStore<Long, Long> ids;
  private KeyValueStore<Integer, Long> storedMarks;
  private KeyValueStore<byte[], byte[]> waiting;
  private StoredExposures exposures;
  private Tallies tallies;
  private long watermark;

  Attribute(int exposureInputs, int eventInputs) {
    this.exposureInputs = exposureInputs;
    marks = new long[exposureInputs + eventInputs];
  }

  @Override
  public void init(ProcessorContext<String, byte[]> processorContext) {
    context = processorContext;
    ids = context.getStateStore(IDS.name());
    storedMarks = context.getStateStore(MARKS.name());
    waiting = context.getStateStore(WAITING.name());
    exposures = new StoredExposures(context);
    tallies = new Tallies(context);
    try (KeyValueIterator<Integer, Long> all = storedMarks.all()) {
      all.forEachRemaining(mark -> marks[mark.key] = mark.value);
    }
    watermark = leastMark(exposureInputs);
    context.schedule(Main.COMMIT_INTERVAL, PunctuationType.WALL_CLOCK_TIME, now -> tallies.send());
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    byte[] fact = record.value();
    switch (Fact.kind(fact)) {
      case Fact.EVENT -> event(fact);
      case Fact.EXPOSURE -> exposures.add(fact);
      default -> mark((int) Fact.user(fact), Fact.time(fact));
    }
  }

  private void event(byte[] event) {
    if (Fact.id(event) != Fact.NO_ID && ids.putIfAbsent(Fact.id(event), (long) Fact.day(event)) != null) {
      return;
    }
    if (Fact.time(event) <= watermark) {
      exposures.attribute(event, tallies);
    } else {
      waiting.put(key(Fact.time(event), context.recordMetadata().orElseThrow().offset()), event);
    }
  }

  private void mark(int input, long time) {
    marks[input] = Math.max(marks[input], time);
    storedMarks.put(input, marks[input]);
    if (leastMark(exposureInputs) > watermark) {
      watermark = leastMark(exposureInputs);
      try (KeyValueIterator<byte[], byte[]> due = waiting.range(key(0, 0), key(watermark, Long.MAX_VALUE))) {
        while (due.hasNext()) {
          KeyValue<byte[], byte[]> event = due.next();
          exposures.attribute(event.value, tallies);
          waiting.delete(event.key);
        }
      }
    }
    if (leastMark(marks.length) == Long.MAX_VALUE) {
      tallies.send();
      context.commit();
    }
  }

  private long leastMark(int inputs) {
    return Arrays.stream(marks, 0, inputs).min().orElseThrow();
  }

  private static byte[] key(long time, long offset) {
    return ByteBuffer.allocate(2 * Long.BYTES).putLong(time).putLong(offset).array();
  }
}
