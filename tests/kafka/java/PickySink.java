import java.net.SocketTimeoutException;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** A connector that reports tombstones, and records that say "slow", to Connect's dead-letter queue. */
public class PickySink extends SinkConnector {
  public String version() { return "1"; }
  public void start(Map<String, String> settings) {}
  public Class<? extends Task> taskClass() { return Picky.class; }
  public List<Map<String, String>> taskConfigs(int tasks) { return List.of(Map.of()); }
  public void stop() {}
  public ConfigDef config() { return new ConfigDef(); }

  public static class Picky extends SinkTask {
    public String version() { return "1"; }
    public void start(Map<String, String> settings) {}
    public void stop() {}

    public void put(Collection<SinkRecord> records) {
      for (SinkRecord record : records) {
        if (record.value() == null) {
          context.errantRecordReporter().report(record, new NullPointerException());
        } else if (record.value().toString().contains("slow")) {
          var cause = new SocketTimeoutException("Read timed out");
          context.errantRecordReporter().report(record, new ConnectException("no answer", cause));
        }
      }
    }
  }
}
