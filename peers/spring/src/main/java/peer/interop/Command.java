package peer.interop;

import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonSubTypes.Type;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.util.List;
import java.util.Map;

/** One line of input. README.md describes the fields. */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "op")
@JsonSubTypes({
    @Type(value = Command.Boot.class, name = "boot"),
    @Type(value = Command.Close.class, name = "close"),
    @Type(value = Command.Settings.class, name = "settings"),
    @Type(value = Command.Queue.class, name = "queue"),
    @Type(value = Command.Exchange.class, name = "exchange"),
    @Type(value = Command.Bind.class, name = "bind"),
    @Type(value = Command.Send.class, name = "send"),
    @Type(value = Command.Call.class, name = "call"),
    @Type(value = Command.Receive.class, name = "receive"),
    @Type(value = Command.Listen.class, name = "listen"),
    @Type(value = Command.Next.class, name = "next"),
    @Type(value = Command.Stop.class, name = "stop"),
})
sealed interface Command {
    record Boot(List<String> arguments) implements Command {}

    record Close() implements Command {}

    record Settings() implements Command {}

    record Queue(String name, boolean nonDurable, boolean classic, boolean quorum, boolean stream, boolean lazy,
            boolean autoDelete, boolean singleActiveConsumer, String leaderLocator, Integer ttl,
            Integer expires, Long maxLength, Integer maxLengthBytes, String overflow, Integer maxPriority,
            Integer deliveryLimit, String deadLetterExchange, String deadLetterRoutingKey) implements Command {}

    record Exchange(String name, String type, boolean nonDurable, boolean autoDelete, boolean internal,
            boolean delayed, String alternate) implements Command {}

    record Bind(String queue, String exchange, String key) implements Command {}

    record Send(String exchange, String key, Value body, List<Value> batch, Format format, Properties properties,
            boolean observe) implements Command {}

    record Call(String exchange, String key, Value body, Format format, Properties properties, boolean observe,
            String replyQueue, String replyAddress, boolean temporaryReplyQueue, Long timeout) implements Command {}

    record Receive(String queue, Format format, Long timeout) implements Command {}

    record Listen(String queue, String handler, Format format, boolean observe, String sendTo, Republish republish,
            boolean configured) implements Command {}

    record Next(String queue, Long timeout) implements Command {}

    record Stop(String queue) implements Command {}

    record Republish(String exchange, String key, int retries, Boolean stackTrace) {}

    record Properties(String messageId, String correlationId, String replyTo, String type, String userId,
            Integer priority, String expiration, Long delay, Long retryCount, Map<String, Value> headers) {}
}
