package streams;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import job.Fact;
import job.Runner;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.StreamPartitioner;

/** The job on Kafka Streams. The arguments are the broker's address and a folder for state. */
public final class Main {
  static final Duration COMMIT_INTERVAL = Duration.ofSeconds(10);
  /** Each thread gets one partition of each shuffle. */
  private static final int THREADS = Runtime.getRuntime().availableProcessors();

  private Main() {}

  public static void main(String[] args) {
    Runner.serve(order -> {
      KafkaStreams streams;
      try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
        streams = new KafkaStreams(topology(admin, order), settings(order.name(), args[0], args[1]));
      }
      streams.setUncaughtExceptionHandler(cause -> {
        Runner.fail(cause);
        return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
      });
      streams.start();
      return streams;
    });
  }

  private static Properties settings(String name, String broker, String folder) {
    Properties settings = new Properties();
    settings.putAll(Map.ofEntries(
        Map.entry("application.id", name),
        Map.entry("bootstrap.servers", broker),
        Map.entry("state.dir", folder),
        Map.entry("processing.guarantee", "exactly_once_v2"),
        Map.entry("num.stream.threads", THREADS),
        Map.entry("commit.interval.ms", COMMIT_INTERVAL.toMillis()),
        Map.entry("statestore.cache.max.bytes", THREADS * (16 << 20)),
        Map.entry("buffered.records.per.partition", 20_000),
        Map.entry("max.task.idle.ms", -1),
        Map.entry("poll.ms", 10),
        Map.entry("enable.metrics.push", false),
        Map.entry("receive.buffer.bytes", -1),
        Map.entry("send.buffer.bytes", -1),
        Map.entry("retry.backoff.ms", 10),
        Map.entry("consumer.max.poll.records", 500),
        Map.entry("consumer.fetch.max.wait.ms", 20),
        Map.entry("consumer.heartbeat.interval.ms", 200),
        Map.entry("producer.transaction.timeout.ms", 120_000),
        Map.entry("producer.batch.size", 64 << 10),
        Map.entry("producer.buffer.memory", 8 << 20),
        Map.entry("producer.linger.ms", 100),
        Map.entry("producer.compression.type", "none")));
    return settings;
  }

  /** Each input has tasks of its own, so that exposures can run ahead of events, and few of those have to wait. */
  private static Topology topology(Admin admin, Runner.Order order) throws ExecutionException, InterruptedException {
    String facts = order.name() + "-facts";
    String partials = order.name() + "-partials";
    admin.createTopics(List.of(new NewTopic(facts, THREADS, (short) 1), new NewTopic(partials, THREADS, (short) 1))).all().get();
    long[] exposureEnds = ends(admin, order.exposures());
    long[] eventEnds = ends(admin, order.events());
    var bytes = Serdes.ByteArray();
    var text = Serdes.String();
    return new Topology()
        .addSource("exposures", bytes.deserializer(), bytes.deserializer(), order.exposures())
        .addProcessor("parse-exposures", () -> new Parse(exposureEnds, 0), "exposures")
        .addSink("exposures-out", facts, bytes.serializer(), bytes.serializer(), byUser(), "parse-exposures")
        .addSource("events", bytes.deserializer(), bytes.deserializer(), order.events())
        .addProcessor("parse-events", () -> new Parse(eventEnds, exposureEnds.length), "events")
        .addSink("events-out", facts, bytes.serializer(), bytes.serializer(), byUser(), "parse-events")
        .addSource("facts", bytes.deserializer(), bytes.deserializer(), facts)
        .addProcessor("attribute", () -> new Attribute(exposureEnds.length, eventEnds.length), "facts")
        .addStateStore(Attribute.IDS, "attribute")
        .addStateStore(Attribute.MARKS, "attribute")
        .addStateStore(Attribute.WAITING, "attribute")
        .addStateStore(StoredExposures.ENTRIES, "attribute")
        .addStateStore(StoredExposures.ARMS, "attribute")
        .addStateStore(Tallies.STORE, "attribute")
        .addSink("partials-out", partials, text.serializer(), bytes.serializer(), "attribute")
        .addSource("partials", text.deserializer(), bytes.deserializer(), partials)
        .addProcessor("merge", Merge::new, "partials")
        .addStateStore(Merge.TOTALS, "merge")
        .addSink("rows", order.name(), text.serializer(), bytes.serializer(), "merge");
  }

  /** A mark goes to every partition. */
  @SuppressWarnings("removal") // The interface's one abstract method is deprecated.
  private static StreamPartitioner<byte[], byte[]> byUser() {
    Optional<Set<Integer>> all = Optional.of(IntStream.range(0, THREADS).boxed().collect(Collectors.toSet()));
    List<Optional<Set<Integer>>> each = IntStream.range(0, THREADS).mapToObj(partition -> Optional.of(Set.of(partition))).toList();
    return (topic, key, fact, partitions) -> Fact.kind(fact) == Fact.MARK ? all : each.get(Fact.bucket(fact, partitions));
  }

  private static long[] ends(Admin admin, String topic) throws ExecutionException, InterruptedException {
    Map<TopicPartition, OffsetSpec> wanted = new HashMap<>();
    admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions()
        .forEach(partition -> wanted.put(new TopicPartition(topic, partition.partition()), OffsetSpec.latest()));
    long[] ends = new long[wanted.size()];
    admin.listOffsets(wanted).all().get().forEach((partition, end) -> ends[partition.partition()] = end.offset());
    return ends;
  }
}
