package peer.interop;

import java.util.Map;
import org.springframework.amqp.core.MessageDeliveryMode;
import org.springframework.amqp.core.MessageProperties;

/** A message as Spring's user sees it. */
record Seen(Value body, String handler, String exchange, String key, String contentType, String contentEncoding,
        boolean persistent, String messageId, String correlationId, String replyTo, String type, String userId,
        Integer priority, String expiration, Long delay, long retryCount, Map<String, Value> headers,
        Tracing.Ids trace) {

    static Seen of(Object body, String handler, MessageProperties properties, Tracing.Ids trace) {
        return new Seen(Value.of(body), handler, properties.getReceivedExchange(), properties.getReceivedRoutingKey(),
                properties.getContentType(), properties.getContentEncoding(),
                properties.getReceivedDeliveryMode() == MessageDeliveryMode.PERSISTENT, properties.getMessageId(),
                properties.getCorrelationId(), properties.getReplyTo(), properties.getType(),
                properties.getReceivedUserId(), properties.getPriority(), properties.getExpiration(),
                properties.getReceivedDelayLong(), properties.getRetryCount(), Value.ofEach(properties.getHeaders()),
                trace);
    }
}
