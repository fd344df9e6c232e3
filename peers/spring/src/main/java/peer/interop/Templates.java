package peer.interop;

import static java.util.Objects.requireNonNullElse;
import static peer.interop.Declarations.ifGiven;

import java.util.Collections;
import java.util.List;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.support.postprocessor.DelegatingDecompressingPostProcessor;
import org.springframework.context.ApplicationContext;
import org.springframework.scheduling.TaskScheduler;

/** Sends, calls and polls, each through a template set up for that one command. */
record Templates(ApplicationContext context, ConnectionFactory connections, TaskScheduler scheduler, Tracing tracing) {
    Object send(Command.Send command) {
        List<Value> bodies = command.batch() == null ? List.of(command.body()) : command.batch();
        RabbitTemplate template = command.batch() == null ? new RabbitTemplate(connections) : batching(bodies.size());
        configure(template, command.format(), command.observe());
        return tracing.within(command.observe(), trace -> template.invoke(operations -> {
            for (Value body : bodies) {
                template.convertAndSend(command.exchange(), command.key(), body.toJava(), set(command.properties()));
            }
            template.waitForConfirmsOrDie(Interop.TIMEOUT_MILLIS);
            return Collections.singletonMap("trace", trace);
        }));
    }

    Object call(Command.Call command) {
        RabbitTemplate template = configure(new RabbitTemplate(connections), command.format(), command.observe());
        template.setReplyTimeout(requireNonNullElse(command.timeout(), Interop.TIMEOUT_MILLIS));
        template.setUseTemporaryReplyQueues(command.temporaryReplyQueue());
        template.setMandatory(connections.isPublisherReturns());
        CorrelationData confirm = connections.isPublisherConfirms() ? new CorrelationData() : null;
        SimpleMessageListenerContainer replies = new SimpleMessageListenerContainer(connections);
        try {
            if (command.replyQueue() != null) {
                template.setReplyAddress(requireNonNullElse(command.replyAddress(), command.replyQueue()));
                replies.setQueueNames(command.replyQueue());
                replies.setMessageListener(template);
                replies.start();
            }
            Object body = command.body().toJava();
            Message request = template.getMessageConverter().toMessage(body, new MessageProperties());
            set(command.properties()).postProcessMessage(request);
            return tracing.within(command.observe(), trace -> {
                Message reply = template.sendAndReceive(command.exchange(), command.key(), request, confirm);
                return seen(template, reply, trace);
            });
        } finally {
            replies.stop();
            template.stop();
        }
    }

    Object receive(Command.Receive command) {
        RabbitTemplate template = configure(new RabbitTemplate(connections), command.format(), false);
        long timeout = requireNonNullElse(command.timeout(), Interop.TIMEOUT_MILLIS);
        return seen(template, template.receive(command.queue(), timeout), null);
    }

    /** A template that releases its batch at the last message. */
    private RabbitTemplate batching(int size) {
        var strategy = new SimpleBatchingStrategy(size, Integer.MAX_VALUE, Interop.TIMEOUT_MILLIS);
        return new BatchingRabbitTemplate(connections, strategy, scheduler);
    }

    private RabbitTemplate configure(RabbitTemplate template, Format format, boolean observe) {
        template.setMessageConverter(Format.orDefault(format).messageConverter());
        template.setBeforePublishPostProcessors(Format.orDefault(format).compressor());
        template.setAfterReceivePostProcessors(new DelegatingDecompressingPostProcessor());
        template.setBeanName("interop");
        template.setApplicationContext(context);
        template.setObservationEnabled(observe);
        return template;
    }

    private static Seen seen(RabbitTemplate template, Message message, Tracing.Ids trace) {
        if (message == null) {
            return null;
        }
        Object body = template.getMessageConverter().fromMessage(message);
        return Seen.of(body, null, message.getMessageProperties(), trace);
    }

    private static MessagePostProcessor set(Command.Properties given) {
        return message -> {
            if (given != null) {
                MessageProperties properties = message.getMessageProperties();
                ifGiven(given.messageId(), properties::setMessageId);
                ifGiven(given.correlationId(), properties::setCorrelationId);
                ifGiven(given.replyTo(), properties::setReplyTo);
                ifGiven(given.type(), properties::setType);
                ifGiven(given.userId(), properties::setUserId);
                ifGiven(given.priority(), properties::setPriority);
                ifGiven(given.expiration(), properties::setExpiration);
                ifGiven(given.delay(), properties::setDelayLong);
                ifGiven(given.retryCount(), properties::setRetryCount);
                ifGiven(given.headers(),
                        all -> all.forEach((name, value) -> properties.setHeader(name, value.toJava())));
            }
            return message;
        };
    }
}
