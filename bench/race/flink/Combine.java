package flink;

import java.util.HashMap;
import java.util.Map;
import job.Group;
import job.Tally;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Tallies events before the second shuffle. It sends all that it holds ahead of each checkpoint, and so has no state. */
final class Combine extends AbstractStreamOperator<Tuple2<String, byte[]>>
    implements OneInputStreamOperator<Tuple2<String, byte[]>, Tuple2<String, byte[]>> {
  private static final long serialVersionUID = 1;
  private static final int MOST_TALLIES = 256;

  private transient Map<Group, byte[]> tallies;

  @Override
  public void open() {
    tallies = new HashMap<>();
  }

  @Override
  public void processElement(StreamRecord<Tuple2<String, byte[]>> record) {
    Tuple2<String, byte[]> credit = record.getValue();
    Tally.add(tallies.computeIfAbsent(Group.of(credit.f0, credit.f1), group -> Tally.empty()), credit.f1);
    if (tallies.size() == MOST_TALLIES) {
      send();
    }
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    send();
  }

  @Override
  public void finish() {
    send();
  }

  private void send() {
    tallies.forEach((group, tally) -> output.collect(new StreamRecord<>(Tuple2.of(group.key(), tally))));
    tallies.clear();
  }
}
