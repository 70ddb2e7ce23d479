package job;

import it.unimi.dsi.fastutil.longs.Long2LongMap;

/** A map of longs, in which zero stands for a key that is absent. */
public interface Table {
  long get(long key);

  void put(long key, long value);

  long size();

  static Table of(Long2LongMap map) {
    return new Table() {
      @Override
      public long get(long key) {
        return map.get(key);
      }

      @Override
      public void put(long key, long value) {
        map.put(key, value);
      }

      @Override
      public long size() {
        return map.size();
      }
    };
  }
}
