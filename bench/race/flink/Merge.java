package flink;

import java.io.IOException;
import job.Tally;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Adds a partial tally to its group's total, and emits the group's row anew. */
final class Merge extends KeyedProcessFunction<String, Tuple2<String, byte[]>, Tuple2<String, byte[]>> {
  private static final long serialVersionUID = 1;

  private transient ValueState<byte[]> totals;

  @Override
  public void open(OpenContext context) {
    totals = getRuntimeContext().getState(new ValueStateDescriptor<>("totals", Main.BYTES));
  }

  @Override
  public void processElement(Tuple2<String, byte[]> partial, Context context, Collector<Tuple2<String, byte[]>> out) throws IOException {
    byte[] total = Tally.merge(partial.f1, totals.value());
    totals.update(total);
    out.collect(Tuple2.of(partial.f0, Tally.row(partial.f0, total)));
  }
}
