package flink;

import it.unimi.dsi.fastutil.longs.Long2LongMap;
import it.unimi.dsi.fastutil.longs.Long2LongMaps;
import it.unimi.dsi.fastutil.longs.Long2LongOpenHashMap;
import it.unimi.dsi.fastutil.longs.LongIterator;
import it.unimi.dsi.fastutil.longs.LongOpenHashSet;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import job.Exposures;
import job.SeenIds;
import job.Table;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.TypeSerializerSingleton;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.core.memory.DataOutputView;

/** The state of a bucket of users, in tables of primitives. There is no object for a user or an id. */
public record Bucket(SeenIds ids, Long2LongOpenHashMap entries, List<String> arms, Exposures exposures) {
  Bucket() {
    this(new SeenIds(), new Long2LongOpenHashMap(), new ArrayList<>());
  }

  private Bucket(SeenIds ids, Long2LongOpenHashMap entries, List<String> arms) {
    this(ids, entries, arms, new Exposures(Table.of(entries), arms));
  }

  /** Copies buckets, and writes them to checkpoints. */
  static final class Serializer extends TypeSerializerSingleton<Bucket> {
    private static final long serialVersionUID = 1;

    @Override
    public void serialize(Bucket bucket, DataOutputView checkpoint) throws IOException {
      // A checkpoint's stream is slow to take one number at a time.
      DataOutputSerializer out = new DataOutputSerializer(Math.toIntExact(Long.BYTES * (bucket.ids.size() + 2 * bucket.entries.size()) + 4096));
      out.writeLong(bucket.ids.day());
      for (LongOpenHashSet ids : List.of(bucket.ids.today(), bucket.ids.yesterday())) {
        out.writeInt(ids.size());
        for (LongIterator each = ids.iterator(); each.hasNext();) {
          out.writeLong(each.nextLong());
        }
      }
      out.writeInt(bucket.entries.size());
      for (Long2LongMap.Entry entry : Long2LongMaps.fastIterable(bucket.entries)) {
        out.writeLong(entry.getLongKey());
        out.writeLong(entry.getLongValue());
      }
      out.writeInt(bucket.arms.size());
      for (String arm : bucket.arms) {
        out.writeUTF(arm);
      }
      checkpoint.write(out.getSharedBuffer(), 0, out.length());
    }

    @Override
    public Bucket deserialize(DataInputView in) throws IOException {
      SeenIds ids = new SeenIds(in.readLong(), readIds(in), readIds(in));
      int size = in.readInt();
      Long2LongOpenHashMap entries = new Long2LongOpenHashMap(size);
      for (int i = 0; i < size; i++) {
        entries.put(in.readLong(), in.readLong());
      }
      List<String> arms = new ArrayList<>();
      for (int left = in.readInt(); left > 0; left--) {
        arms.add(in.readUTF().intern());
      }
      return new Bucket(ids, entries, arms);
    }

    private static LongOpenHashSet readIds(DataInputView in) throws IOException {
      int size = in.readInt();
      LongOpenHashSet ids = new LongOpenHashSet(size);
      for (int i = 0; i < size; i++) {
        ids.add(in.readLong());
      }
      return ids;
    }

    @Override
    public Bucket deserialize(Bucket reuse, DataInputView in) throws IOException {
      return deserialize(in);
    }

    @Override
    public Bucket copy(Bucket from) {
      SeenIds ids = new SeenIds(from.ids.day(), from.ids.today().clone(), from.ids.yesterday().clone());
      return new Bucket(ids, from.entries.clone(), new ArrayList<>(from.arms));
    }

    @Override
    public Bucket copy(Bucket from, Bucket reuse) {
      return copy(from);
    }

    @Override
    public void copy(DataInputView in, DataOutputView out) throws IOException {
      serialize(deserialize(in), out);
    }

    @Override
    public Bucket createInstance() {
      return new Bucket();
    }

    @Override
    public boolean isImmutableType() {
      return false;
    }

    @Override
    public int getLength() {
      return -1;
    }

    @Override
    public TypeSerializerSnapshot<Bucket> snapshotConfiguration() {
      return new Snapshot();
    }
  }

  /** Names the serializer in a checkpoint. */
  public static final class Snapshot extends SimpleTypeSerializerSnapshot<Bucket> {
    public Snapshot() {
      super(Serializer::new);
    }
  }
}
