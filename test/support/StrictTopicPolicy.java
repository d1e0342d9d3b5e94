import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The rules of a managed cluster, for the topics whose name begins with "managed". */
public class StrictTopicPolicy implements CreateTopicPolicy {
  private static final long THIRTY_DAYS = 30L * 24 * 3600 * 1000;

  @Override
  public void validate(RequestMetadata request) {
    if (!request.topic().startsWith("managed")) return;
    Map<String, String> configs = request.configs();
    require(request.numPartitions() <= 8, "A topic may have 8 partitions at most");
    require(!configs.containsKey("compression.type"), "compression.type may not be set");
    long bytes = Long.parseLong(configs.getOrDefault("max.message.bytes", "0"));
    require(bytes <= 8388608, "max.message.bytes may be 8388608 at most");
    long retention = Long.parseLong(configs.getOrDefault("retention.ms", "0"));
    require(retention >= 0 && retention <= THIRTY_DAYS, "retention.ms may be 30 days at most");
  }

  private static void require(boolean holds, String rule) {
    if (!holds) throw new PolicyViolationException(rule);
  }

  @Override
  public void configure(Map<String, ?> configs) {}

  @Override
  public void close() {}
}
