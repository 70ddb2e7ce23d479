package job;

import it.unimi.dsi.fastutil.longs.LongOpenHashSet;

/** The hashes of event ids, by day of log time. A day is dropped whole, once all of it is more than a day old. */
public final class SeenIds implements Table {
  private long day;
  private LongOpenHashSet today;
  private LongOpenHashSet yesterday;

  public SeenIds() {
    this(0, new LongOpenHashSet(), new LongOpenHashSet());
  }

  public SeenIds(long day, LongOpenHashSet today, LongOpenHashSet yesterday) {
    this.day = day;
    this.today = today;
    this.yesterday = yesterday;
  }

  /** Remembers an id, and says whether it is new. */
  public boolean add(long id, long idDay) {
    if (idDay > day) {
      yesterday = idDay == day + 1 ? today : new LongOpenHashSet();
      today = new LongOpenHashSet();
      day = idDay;
    }
    return !yesterday.contains(id) && today.add(id);
  }

  /** Returns the day under which an id is remembered. */
  @Override
  public long get(long id) {
    if (today.contains(id)) {
      return day;
    }
    return yesterday.contains(id) ? day - 1 : 0;
  }

  @Override
  public void put(long id, long idDay) {
    add(id, idDay);
  }

  @Override
  public long size() {
    return (long) today.size() + yesterday.size();
  }

  public long day() {
    return day;
  }

  public LongOpenHashSet today() {
    return today;
  }

  public LongOpenHashSet yesterday() {
    return yesterday;
  }
}
