package streams;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HashMap;
import java.util.Map;
import java.util.function.BiConsumer;
import job.Group;
import job.Tally;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/**
 * Tallies a task's events before the second shuffle. A tally is changed in place, and putting it only marks it in the
 * store's cache, so it reaches the changelog once for each commit.
 */
final class Tallies implements BiConsumer<String, byte[]> {
  static final StoreBuilder<?> STORE =
      Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("tallies"), Serdes.ByteArray(), Serdes.ByteArray()).withCachingEnabled();
  private static final int MOST_TALLIES = 256;

  private final ProcessorContext<String, byte[]> context;
  private final KeyValueStore<byte[], byte[]> store;
  /** What the store holds, by a key that is quicker to make. */
  private final Map<Group, KeyValue<byte[], byte[]>> open = new HashMap<>();

  Tallies(ProcessorContext<String, byte[]> context) {
    this.context = context;
    store = context.getStateStore(STORE.name());
  }

  @Override
  public void accept(String arm, byte[] event) {
    KeyValue<byte[], byte[]> entry = open.computeIfAbsent(Group.of(arm, event), this::load);
    Tally.add(entry.value, event);
    store.put(entry.key, entry.value);
    if (open.size() == MOST_TALLIES) {
      send();
    }
  }

  /** Hands on every tally, and starts afresh. */
  void send() {
    try (KeyValueIterator<byte[], byte[]> all = store.all()) {
      all.forEachRemaining(entry -> {
        context.forward(new Record<>(new String(entry.key, UTF_8), entry.value, context.currentSystemTimeMs()));
        store.delete(entry.key);
      });
    }
    open.clear();
  }

  private KeyValue<byte[], byte[]> load(Group group) {
    byte[] key = group.key().getBytes(UTF_8);
    byte[] restored = store.get(key);
    return KeyValue.pair(key, restored == null ? Tally.empty() : restored);
  }
}
