import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.BatchListenerFailedException;
import org.springframework.kafka.listener.BatchMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.util.backoff.FixedBackOff;

/**
 * Takes the brokers, a topic, a group and a JDBC URL. It is a batch listener as Spring's manual has it:
 * it names the record that failed, and the error handler sends that to TOPIC-dlt.
 */
public class SpringSink {
  static final ObjectMapper JSON = new ObjectMapper();
  static final String[] COLUMNS = {"id", "customer", "city", "amount", "day", "note"};
  static final String INSERT =
      "INSERT INTO orders (id, customer, city, amount, day, note) VALUES (?::bigint, ?, ?, ?::numeric, ?::date, ?)";

  public static void main(String[] arguments) throws Exception {
    Connection database = DriverManager.getConnection(arguments[3] + "&reWriteBatchedInserts=true");
    database.setAutoCommit(false);
    Map<String, Object> producing = Map.of("bootstrap.servers", arguments[0], "linger.ms", 0);
    Map<String, Object> consuming = Map.of("bootstrap.servers", arguments[0], "group.id", arguments[2], "auto.offset.reset", "earliest");
    var properties = new ContainerProperties(arguments[1]);
    properties.setMessageListener((BatchMessageListener<byte[], byte[]>) records -> write(database, records));
    var consumers = new DefaultKafkaConsumerFactory<>(consuming, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    var producers = new DefaultKafkaProducerFactory<>(producing, new ByteArraySerializer(), new ByteArraySerializer());
    var handler = new DefaultErrorHandler(new DeadLetterPublishingRecoverer(new KafkaTemplate<>(producers)), new FixedBackOff(0, 0));
    // Otherwise it fetches again after each failure.
    handler.setSeekAfterError(false);
    var container = new KafkaMessageListenerContainer<>(consumers, properties);
    container.setCommonErrorHandler(handler);
    container.start();
  }

  static void write(Connection database, List<ConsumerRecord<byte[], byte[]>> records) {
    try {
      if (!insert(database, records)) {
        for (int index = 0; index < records.size(); index++) {
          var before = database.setSavepoint();
          if (!add(database, records.subList(index, index + 1))) {
            database.rollback(before);
            database.commit();
            throw new BatchListenerFailedException("refused", index);
          }
        }
        database.commit();
      }
    } catch (SQLException | java.io.IOException cause) {
      throw new IllegalStateException(cause);
    }
  }

  static boolean insert(Connection database, List<ConsumerRecord<byte[], byte[]>> records) throws SQLException, java.io.IOException {
    boolean isTaken = add(database, records);
    if (isTaken) {
      database.commit();
    } else {
      database.rollback();
    }
    return isTaken;
  }

  static boolean add(Connection database, List<ConsumerRecord<byte[], byte[]>> records) throws java.io.IOException {
    try (PreparedStatement statement = database.prepareStatement(INSERT)) {
      for (var record : records) {
        JsonNode row = JSON.readTree(record.value());
        for (int column = 0; column < COLUMNS.length; column++) {
          statement.setString(column + 1, row.get(COLUMNS[column]).asText());
        }
        statement.addBatch();
      }
      statement.executeBatch();
      return true;
    } catch (SQLException refused) {
      return false;
    }
  }
}
