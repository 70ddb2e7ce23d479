package streams;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.Supplier;
import job.Table;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.StateStoreContext;
import org.apache.kafka.streams.query.Position;
import org.apache.kafka.streams.state.KeyValueBytesStoreSupplier;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** A store of longs in a hash table of primitives, which has no order and no deletion. Kafka Streams adds the changelog. */
final class TableStore implements KeyValueStore<Bytes, byte[]> {
  private final String name;
  private final Table table;
  private final Position position = Position.emptyPosition();
  private boolean open;

  private TableStore(String name, Table table) {
    this.name = name;
    this.table = table;
  }

  static StoreBuilder<KeyValueStore<Long, Long>> builder(String name, Supplier<Table> tables) {
    return Stores.keyValueStoreBuilder(new StoreSupplier(name, tables), Serdes.Long(), Serdes.Long());
  }

  @Override
  public void init(StateStoreContext context, StateStore root) {
    context.register(root, (key, value) -> put(Bytes.wrap(key), value));
    open = true;
  }

  @Override
  public byte[] get(Bytes key) {
    long value = table.get(decode(key.get()));
    return value == 0 ? null : ByteBuffer.allocate(Long.BYTES).putLong(value).array();
  }

  @Override
  public void put(Bytes key, byte[] value) {
    table.put(decode(key.get()), decode(value));
  }

  @Override
  public byte[] putIfAbsent(Bytes key, byte[] value) {
    byte[] held = get(key);
    if (held == null) {
      put(key, value);
    }
    return held;
  }

  @Override
  public void putAll(List<KeyValue<Bytes, byte[]>> entries) {
    entries.forEach(entry -> put(entry.key, entry.value));
  }

  @Override
  public byte[] delete(Bytes key) {
    throw new UnsupportedOperationException(name + " cannot delete");
  }

  @Override
  public KeyValueIterator<Bytes, byte[]> range(Bytes from, Bytes to) {
    throw new UnsupportedOperationException(name + " has no order");
  }

  @Override
  public KeyValueIterator<Bytes, byte[]> all() {
    return range(null, null);
  }

  @Override
  public long approximateNumEntries() {
    return table.size();
  }

  @Override
  public Position getPosition() {
    return position;
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public boolean persistent() {
    return false;
  }

  @Override
  public boolean isOpen() {
    return open;
  }

  @Override
  public void close() {
    open = false;
  }

  private static long decode(byte[] bytes) {
    return ByteBuffer.wrap(bytes).getLong();
  }

  private record StoreSupplier(String name, Supplier<Table> tables) implements KeyValueBytesStoreSupplier {
    @Override
    public KeyValueStore<Bytes, byte[]> get() {
      return new TableStore(name, tables.get());
    }

    @Override
    public String metricsScope() {
      return "table";
    }
  }
}
