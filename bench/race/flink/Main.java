package flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import job.Fact;
import job.Parser;
import job.Runner;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The job on Apache Flink. The arguments are the broker's address and a folder for checkpoints. */
public final class Main {
  static final TypeInformation<byte[]> BYTES = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
  /** A group's key or an arm, with a tally or a fact. */
  private static final TypeInformation<Tuple2<String, byte[]>> PAIR = Types.TUPLE(Types.STRING, BYTES);
  /** A slot keeps more than one core busy, with a thread each to fetch, to parse and to attribute. */
  private static final int PARALLELISM = Math.max(1, Runtime.getRuntime().availableProcessors() / 2);
  /** So many keys share the users. Java boxes numbers below 128 without allocating. */
  private static final int BUCKETS = 128;
  private static final String LOOPBACK = "127.0.0.1";

  private Main() {}

  public static void main(String[] args) throws Exception {
    Configuration settings = settings(Path.of(args[1]));
    MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
        .setConfiguration(settings).setCommonBindAddress(LOOPBACK).setNumSlotsPerTaskManager(PARALLELISM).build());
    cluster.start();
    Runner.serve(order -> {
      StreamExecutionEnvironment environment = new StreamExecutionEnvironment(settings);
      define(environment, args[0], order);
      JobID id = cluster.submitJob(environment.getStreamGraph().getJobGraph()).get().getJobID();
      return cluster.requestJobResult(id).thenAccept(result -> result.getSerializedThrowable().ifPresent(Runner::fail))::join;
    });
  }

  private static Configuration settings(Path folder) {
    Configuration settings = Configuration.fromMap(Map.ofEntries(
        Map.entry("rest.bind-address", LOOPBACK),
        Map.entry("rest.address", LOOPBACK),
        Map.entry("rest.bind-port", "0"),
        Map.entry("jobmanager.bind-host", LOOPBACK),
        Map.entry("taskmanager.bind-host", LOOPBACK),
        Map.entry("taskmanager.host", LOOPBACK),
        Map.entry("parallelism.default", String.valueOf(PARALLELISM)),
        Map.entry("pipeline.object-reuse", "true"),
        Map.entry("pipeline.generic-types", "false"),
        Map.entry("pipeline.auto-watermark-interval", "20 ms"),
        Map.entry("taskmanager.memory.network.min", "16 mb"),
        Map.entry("taskmanager.memory.network.max", "16 mb"),
        Map.entry("taskmanager.memory.segment-size", "128 kb"),
        Map.entry("state.backend.type", "hashmap"),
        Map.entry("execution.checkpointing.mode", "EXACTLY_ONCE"),
        Map.entry("execution.checkpointing.interval", "1 min"),
        // The first checkpoint comes at a random time between the pause and the interval.
        Map.entry("execution.checkpointing.min-pause", "1 min"),
        Map.entry("execution.checkpointing.dir", folder.toUri().toString()),
        Map.entry("execution.checkpointing.write-buffer-size", "1048576"),
        Map.entry("restart-strategy.type", "none")));
    return settings;
  }

  private static void define(StreamExecutionEnvironment environment, String broker, Runner.Order order) {
    WatermarkStrategy<byte[]> ofExposures = WatermarkStrategy.<byte[]>forBoundedOutOfOrderness(Duration.ofMillis(Fact.DISORDER_MILLIS))
        .withTimestampAssigner((fact, logTime) -> Fact.time(fact));
    KeySelector<byte[], Integer> bucket = fact -> Fact.bucket(fact, BUCKETS);
    environment.fromSource(source(broker, order.events()), context -> new NothingWaits(), "events")
        .connect(environment.fromSource(source(broker, order.exposures()), ofExposures, "exposures"))
        .keyBy(bucket, bucket, Types.INT)
        .process(new Attribute(), PAIR)
        .transform("combine", PAIR, new Combine())
        .keyBy(partial -> partial.f0, Types.STRING)
        .process(new Merge(), PAIR)
        .sinkTo(sink(broker, order.name()));
  }

  /** The source ends where the topic did at the start, upon which Flink takes a last checkpoint without waiting. */
  private static KafkaSource<byte[]> source(String broker, String topic) {
    return KafkaSource.<byte[]>builder()
        .setBootstrapServers(broker)
        .setTopics(topic)
        .setStartingOffsets(OffsetsInitializer.earliest())
        .setBounded(OffsetsInitializer.latest())
        .setDeserializer(new Parse())
        .setProperty("isolation.level", "read_committed")
        .setProperty("max.poll.records", "2000")
        .setProperty("receive.buffer.bytes", "-1")
        .setProperty("fetch.max.wait.ms", "20")
        .setProperty("enable.metrics.push", "false")
        .setProperty("register.consumer.metrics", "false")
        .build();
  }

  private static KafkaSink<Tuple2<String, byte[]>> sink(String broker, String topic) {
    return KafkaSink.<Tuple2<String, byte[]>>builder()
        .setBootstrapServers(broker)
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix(topic)
        .setProperty("transaction.timeout.ms", "600000")
        .setProperty("retry.backoff.ms", "10")
        .setProperty("enable.metrics.push", "false")
        .setRecordSerializer((row, context, time) -> new ProducerRecord<>(topic, row.f0.getBytes(UTF_8), row.f1))
        .build();
  }

  private static final class Parse implements KafkaRecordDeserializationSchema<byte[]> {
    private static final long serialVersionUID = 1;
    private transient Parser parser;

    @Override
    public void open(DeserializationSchema.InitializationContext context) {
      parser = new Parser();
    }

    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<byte[]> out) {
      out.collect(parser.parse(record.value(), record.timestamp()));
    }

    @Override
    public TypeInformation<byte[]> getProducedType() {
      return BYTES;
    }
  }

  /** No window is ever closed, so nothing waits for events, and the job's watermark is that of the exposures. */
  private static final class NothingWaits implements WatermarkGenerator<byte[]> {
    @Override
    public void onEvent(byte[] event, long time, WatermarkOutput output) {}

    @Override
    public void onPeriodicEmit(WatermarkOutput output) {
      output.emitWatermark(Watermark.MAX_WATERMARK);
    }
  }
}
