package peer.interop;

import java.util.Map;
import java.util.TreeMap;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.boot.rabbitmq.autoconfigure.RabbitConnectionDetails;
import org.springframework.context.ApplicationContext;

/** What Boot made of its configuration, read from the objects that it built. Many have no getters. */
final class Settings {
    static Map<String, Object> of(ApplicationContext application) {
        var connections = application.getBean(CachingConnectionFactory.class).getRabbitConnectionFactory();
        var container = application.getBean(SimpleRabbitListenerContainerFactory.class).createListenerContainer();
        var addresses = application.getBean(RabbitConnectionDetails.class).getAddresses();
        return Map.of(
                "addresses", addresses.stream().map(address -> address.host() + ":" + address.port()).toList(),
                "connection", fields(connections, "username", "password", "virtualHost", "requestedHeartbeat",
                        "requestedChannelMax", "connectionTimeout", "channelRpcTimeout"),
                "template", fields(application.getBean(RabbitTemplate.class), "exchange", "routingKey",
                        "defaultReceiveQueue", "receiveTimeout", "replyTimeout"),
                "listener", fields(container, "maxConcurrentConsumers", "prefetchCount", "acknowledgeMode",
                        "autoStartup", "batchSize", "deBatchingEnabled", "missingQueuesFatal"));
    }

    private static Map<String, Object> fields(Object object, String... names) {
        var getters = new BeanWrapperImpl(object);
        var fields = new DirectFieldAccessor(object);
        Map<String, Object> values = new TreeMap<>();
        for (String name : names) {
            values.put(name, (getters.isReadableProperty(name) ? getters : fields).getPropertyValue(name));
        }
        return values;
    }
}
