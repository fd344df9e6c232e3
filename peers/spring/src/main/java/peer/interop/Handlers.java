package peer.interop;

import static java.util.Map.entry;

import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.RabbitHandler;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.messaging.handler.annotation.SendTo;
import peer.model.Order;
import peer.model.Refund;

/** The listeners that a test can start, written as an application would write them. Each reports what it was given. */
final class Handlers {
    static final Map<String, Class<? extends Handler>> BY_NAME = Map.ofEntries(
            entry("string", OnString.class), entry("bytes", OnBytes.class), entry("order", OnOrder.class),
            entry("orders", OnOrders.class), entry("orderMap", OnOrderMap.class), entry("byType", ByType.class),
            entry("echo", Echo.class), entry("echoOrder", EchoOrder.class), entry("echoOrders", EchoOrders.class),
            entry("sendTo", Forward.class), entry("fail", Fail.class));

    private static final String QUEUE = "${peer.queue}";

    abstract static class Handler {
        private Consumer<Seen> outlet;
        private Tracing tracing;

        void connect(Consumer<Seen> outlet, Tracing tracing) {
            this.outlet = outlet;
            this.tracing = tracing;
        }

        <T> T report(String handler, T body, Message message) {
            outlet.accept(Seen.of(body, handler, message.getMessageProperties(), tracing.current()));
            return body;
        }
    }

    static class OnString extends Handler {
        @RabbitListener(queues = QUEUE)
        public void on(String body, Message message) {
            report("string", body, message);
        }
    }

    static class OnBytes extends Handler {
        @RabbitListener(queues = QUEUE)
        public void on(byte[] body, Message message) {
            report("bytes", body, message);
        }
    }

    static class OnOrder extends Handler {
        @RabbitListener(queues = QUEUE)
        public void on(Order body, Message message) {
            report("order", body, message);
        }
    }

    static class OnOrders extends Handler {
        @RabbitListener(queues = QUEUE)
        public void on(List<Order> body, Message message) {
            report("orders", body, message);
        }
    }

    static class OnOrderMap extends Handler {
        @RabbitListener(queues = QUEUE)
        public void on(@Payload Map<String, Order> body, Message message) {
            report("orderMap", body, message);
        }
    }

    /** No parameter type guides the converter here, so the message's type headers alone decide. */
    @RabbitListener(queues = QUEUE)
    static class ByType extends Handler {
        @RabbitHandler
        public void on(Order body, Message message) {
            report("order", body, message);
        }

        @RabbitHandler
        public void on(Refund body, Message message) {
            report("refund", body, message);
        }

        @RabbitHandler(isDefault = true)
        public void otherwise(@Payload Object body, Message message) {
            report("default", body, message);
        }
    }

    static class Echo extends Handler {
        @RabbitListener(queues = QUEUE)
        public Object on(org.springframework.messaging.Message<?> request, Message message) {
            return report("echo", request.getPayload(), message);
        }
    }

    /** Spring takes a reply's type headers from the declared return type. */
    static class EchoOrder extends Handler {
        @RabbitListener(queues = QUEUE)
        public Order on(Order body, Message message) {
            return report("echoOrder", body, message);
        }
    }

    static class EchoOrders extends Handler {
        @RabbitListener(queues = QUEUE)
        public List<Order> on(List<Order> body, Message message) {
            return report("echoOrders", body, message);
        }
    }

    static class Forward extends Handler {
        @RabbitListener(queues = QUEUE)
        @SendTo("${peer.send-to}")
        public Object on(org.springframework.messaging.Message<?> request, Message message) {
            return report("sendTo", request.getPayload(), message);
        }
    }

    static class Fail extends Handler {
        @RabbitListener(queues = QUEUE)
        public void on(org.springframework.messaging.Message<?> request, Message message) {
            report("fail", request.getPayload(), message);
            throw new IllegalStateException("out of stock: 库存不足");
        }
    }
}
