package flink;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import job.Fact;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/** Drops repeated events, holds the others until the watermark has reached them, and emits each with its arms. */
final class Attribute extends KeyedCoProcessFunction<Integer, byte[], byte[], Tuple2<String, byte[]>> {
  private static final long serialVersionUID = 1;
  /** Events that wait share a timer for so long a stretch of time. */
  private static final long TIMER_MILLIS = 1_000;

  private transient ValueState<Bucket> buckets;
  private transient MapState<Long, List<byte[]>> waiting;
  private transient Tuple2<String, byte[]> credit;

  @Override
  public void open(OpenContext context) {
    buckets = getRuntimeContext().getState(new ValueStateDescriptor<>("buckets", new Bucket.Serializer()));
    waiting = getRuntimeContext().getMapState(new MapStateDescriptor<>("waiting", Types.LONG, Types.LIST(Main.BYTES)));
    credit = new Tuple2<>();
  }

  @Override
  public void processElement1(byte[] event, Context context, Collector<Tuple2<String, byte[]>> out) throws Exception {
    Bucket bucket = bucket();
    if (Fact.id(event) != Fact.NO_ID && !bucket.ids().add(Fact.id(event), Fact.day(event))) {
      return;
    }
    if (Fact.time(event) <= context.timerService().currentWatermark()) {
      attribute(bucket, event, out);
      return;
    }
    long due = (Fact.time(event) / TIMER_MILLIS + 1) * TIMER_MILLIS;
    List<byte[]> events = waiting.get(due);
    if (events == null) {
      events = new ArrayList<>();
      waiting.put(due, events);
      context.timerService().registerEventTimeTimer(due);
    }
    events.add(event);
  }

  @Override
  public void processElement2(byte[] exposure, Context context, Collector<Tuple2<String, byte[]>> out) throws IOException {
    bucket().exposures().add(exposure);
  }

  @Override
  public void onTimer(long due, OnTimerContext context, Collector<Tuple2<String, byte[]>> out) throws Exception {
    Bucket bucket = bucket();
    for (byte[] event : waiting.get(due)) {
      attribute(bucket, event, out);
    }
    waiting.remove(due);
  }

  private void attribute(Bucket bucket, byte[] event, Collector<Tuple2<String, byte[]>> out) {
    bucket.exposures().attribute(event, (arm, fact) -> {
      credit.setFields(arm, fact);
      out.collect(credit);
    });
  }

  /** The heap backend hands out the state itself, after copying it if a checkpoint is still writing it. */
  private Bucket bucket() throws IOException {
    Bucket bucket = buckets.value();
    if (bucket == null) {
      bucket = new Bucket();
      buckets.update(bucket);
    }
    return bucket;
  }
}
