package peer.interop;

import java.util.Objects;
import java.util.function.Consumer;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.TopicExchange;

/** Declares topology through Spring's builders, so that the arguments and their types are Spring's. */
record Declarations(AmqpAdmin admin) {
    Object queue(Command.Queue command) {
        QueueBuilder builder =
                command.nonDurable() ? QueueBuilder.nonDurable(command.name()) : QueueBuilder.durable(command.name());
        ifSet(command.classic(), builder::classic);
        ifSet(command.quorum(), builder::quorum);
        ifSet(command.stream(), builder::stream);
        ifSet(command.lazy(), builder::lazy);
        ifSet(command.autoDelete(), builder::autoDelete);
        ifSet(command.singleActiveConsumer(), builder::singleActiveConsumer);
        ifGiven(command.leaderLocator(), name -> builder.leaderLocator(QueueBuilder.LeaderLocator.valueOf(name)));
        ifGiven(command.ttl(), builder::ttl);
        ifGiven(command.expires(), builder::expires);
        ifGiven(command.maxLength(), builder::maxLength);
        ifGiven(command.maxLengthBytes(), builder::maxLengthBytes);
        ifGiven(command.overflow(), name -> builder.overflow(QueueBuilder.Overflow.valueOf(name)));
        ifGiven(command.maxPriority(), builder::maxPriority);
        ifGiven(command.deliveryLimit(), builder::deliveryLimit);
        ifGiven(command.deadLetterExchange(), builder::deadLetterExchange);
        ifGiven(command.deadLetterRoutingKey(), builder::deadLetterRoutingKey);
        Queue queue = builder.build();
        admin.declareQueue(queue);
        return Value.ofEach(queue.getArguments());
    }

    Object exchange(Command.Exchange command) {
        ExchangeBuilder builder = new ExchangeBuilder(command.name(), command.type()).durable(!command.nonDurable());
        ifSet(command.autoDelete(), builder::autoDelete);
        ifSet(command.internal(), builder::internal);
        ifSet(command.delayed(), builder::delayed);
        ifGiven(command.alternate(), builder::alternate);
        Exchange exchange = builder.build();
        admin.declareExchange(exchange);
        return null;
    }

    Object bind(Command.Bind command) {
        // A binding carries only the exchange's name, so the type given here does not matter.
        var toExchange = BindingBuilder.bind(new Queue(command.queue())).to(new TopicExchange(command.exchange()));
        admin.declareBinding(toExchange.with(Objects.requireNonNullElse(command.key(), "")));
        return null;
    }

    static <T> void ifGiven(T value, Consumer<T> apply) {
        if (value != null) {
            apply.accept(value);
        }
    }

    private static void ifSet(boolean flag, Runnable apply) {
        if (flag) {
            apply.run();
        }
    }
}
