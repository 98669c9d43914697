import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.LogAndContinueProcessingExceptionHandler;
import org.apache.kafka.streams.kstream.Consumed;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.util.backoff.FixedBackOff;

/**
 * Takes "spring" or "streams", the brokers, a topic, and values to write to it under the keys key0,
 * key1 and so on. It then reads the topic, and sends what is no number to TOPIC-dlt.
 */
public class Listeners {
  public static void main(String[] arguments) throws Exception {
    String topic = arguments[2];
    Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", arguments[1]));
    var producers = new DefaultKafkaProducerFactory<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    var template = new KafkaTemplate<>(producers);
    for (int index = 3; index < arguments.length; index++) {
      var record = new ProducerRecord<>(topic, bytes("key" + (index - 3)), bytes(arguments[index]));
      record.headers().add("trace", bytes("abc"));
      template.send(record).get();
    }

    settings = new HashMap<>(settings);
    if (arguments[0].equals("spring")) {
      settings.putAll(Map.of("group.id", topic, "auto.offset.reset", "earliest"));
      var properties = new ContainerProperties(topic);
      properties.setMessageListener((MessageListener<byte[], byte[]>) record -> parse(record.value()));
      var consumers = new DefaultKafkaConsumerFactory<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
      var container = new KafkaMessageListenerContainer<>(consumers, properties);
      container.setCommonErrorHandler(new DefaultErrorHandler(new DeadLetterPublishingRecoverer(template), new FixedBackOff(0, 0)));
      container.start();
    } else {
      settings.put("application.id", topic);
      settings.put("state.dir", "streams");
      settings.put("errors.dead.letter.queue.topic.name", topic + "-dlt");
      settings.put("processing.exception.handler", LogAndContinueProcessingExceptionHandler.class);
      var builder = new StreamsBuilder();
      builder.stream(topic, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray())).foreach((key, value) -> parse(value));
      new KafkaStreams(builder.build(), new StreamsConfig(settings)).start();
    }
    Thread.currentThread().join();
  }

  static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static void parse(byte[] value) {
    Integer.parseInt(new String(value, StandardCharsets.UTF_8));
  }
}
