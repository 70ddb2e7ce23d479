package streams;

import job.Tally;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** Adds a partial tally to its group's total, and emits the group's row anew. */
final class Merge extends ContextualProcessor<String, byte[], String, byte[]> {
  static final StoreBuilder<?> TOTALS =
      Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("totals"), Serdes.String(), Serdes.ByteArray());

  @Override
  public void process(Record<String, byte[]> partial) {
    KeyValueStore<String, byte[]> totals = context().getStateStore(TOTALS.name());
    byte[] total = Tally.merge(partial.value(), totals.get(partial.key()));
    totals.put(partial.key(), total);
    context().forward(partial.withValue(Tally.row(partial.key(), total)));
    // Partials come in bursts, after a commit. This keeps the rows from waiting for the timer once more.
    context().commit();
  }
}
