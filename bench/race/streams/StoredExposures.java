package streams;

import it.unimi.dsi.fastutil.longs.Long2LongOpenHashMap;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.BiConsumer;
import job.Exposures;
import job.Table;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** Keeps a task's exposures in stores. */
final class StoredExposures implements Table {
  static final StoreBuilder<?> ENTRIES = TableStore.builder("exposures", () -> Table.of(new Long2LongOpenHashMap()));
  static final StoreBuilder<?> ARMS = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("arms"), Serdes.Integer(), Serdes.String());

  private final KeyValueStore<Long, Long> entries;
  private final KeyValueStore<Integer, String> storedArms;
  private final List<String> arms = new ArrayList<>();
  private final Exposures exposures;

  StoredExposures(ProcessorContext<?, ?> context) {
    entries = context.getStateStore(ENTRIES.name());
    storedArms = context.getStateStore(ARMS.name());
    try (KeyValueIterator<Integer, String> all = storedArms.all()) {
      all.forEachRemaining(arm -> arms.add(arm.value));
    }
    exposures = new Exposures(this, arms);
  }

  void add(byte[] exposure) {
    int known = arms.size();
    exposures.add(exposure);
    if (arms.size() > known) {
      storedArms.put(known, arms.get(known));
    }
  }

  void attribute(byte[] event, BiConsumer<String, byte[]> credit) {
    exposures.attribute(event, credit);
  }

  @Override
  public long get(long key) {
    return Objects.requireNonNullElse(entries.get(key), 0L);
  }

  @Override
  public void put(long key, long value) {
    entries.put(key, value);
  }

  @Override
  public long size() {
    return entries.approximateNumEntries();
  }
}
