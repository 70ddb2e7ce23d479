package streams;

import java.time.Duration;
import job.Fact;
import job.Parser;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;

/**
 * Parses one input partition. Kafka Streams has no watermarks, so it also sends marks of how far it has read. At the
 * end of the backlog it sends a last mark, and commits without waiting for the timer.
 */
final class Parse implements Processor<byte[], byte[], byte[], byte[]> {
  private static final Duration MARK_INTERVAL = Duration.ofMillis(50);

  private final Parser parser = new Parser();
  private final long[] ends;
  private final int firstInput;
  private ProcessorContext<byte[], byte[]> context;
  private int partition;
  private long mark;
  private long sentMark;

  /** Takes the topic's end offsets, and the number under which its first partition sends marks. */
  Parse(long[] ends, int firstInput) {
    this.ends = ends;
    this.firstInput = firstInput;
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> processorContext) {
    context = processorContext;
    partition = context.taskId().partition();
    mark = ends[partition] == 0 ? Long.MAX_VALUE : 0;
    context.schedule(MARK_INTERVAL, PunctuationType.WALL_CLOCK_TIME, this::sendMark);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    byte[] fact = parser.parse(record.value(), record.timestamp());
    context.forward(record.withValue(fact));
    if (context.recordMetadata().orElseThrow().offset() == ends[partition] - 1) {
      mark = Long.MAX_VALUE;
      sendMark(record.timestamp());
    } else if (Fact.kind(fact) == Fact.EXPOSURE) {
      mark = Math.max(mark, Fact.time(fact) - Fact.DISORDER_MILLIS - 1);
    }
  }

  private void sendMark(long now) {
    if (mark > sentMark) {
      sentMark = mark;
      context.forward(new Record<>(null, Fact.mark(firstInput + partition, mark), now));
      if (mark == Long.MAX_VALUE) {
        context.commit();
      }
    }
  }
}
