package peer.interop;

import static java.util.Objects.requireNonNullElse;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.aopalliance.aop.Advice;
import org.springframework.amqp.listener.ConditionalRejectingErrorHandler;
import org.springframework.amqp.rabbit.annotation.EnableRabbit;
import org.springframework.amqp.rabbit.config.RetryInterceptorBuilder;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecoverer;
import org.springframework.amqp.support.postprocessor.DelegatingDecompressingPostProcessor;
import org.springframework.beans.BeanUtils;
import org.springframework.boot.rabbitmq.autoconfigure.SimpleRabbitListenerContainerFactoryConfigurer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.MapPropertySource;

/** Runs one annotated listener a queue, each in a context of its own so that it has its own settings. */
final class Listeners implements AutoCloseable {
    @EnableRabbit
    static class Annotations {}

    /** Holds a {@link Seen} for each handler call, and the exception of each failure. */
    private record Running(AnnotationConfigApplicationContext context, BlockingQueue<Object> events) {}

    private final Map<String, Running> byQueue = new HashMap<>();
    private final ConnectionFactory connections;
    private final SimpleRabbitListenerContainerFactoryConfigurer configurer;
    private final Tracing tracing;

    Listeners(ConnectionFactory connections, SimpleRabbitListenerContainerFactoryConfigurer configurer,
            Tracing tracing) {
        this.connections = connections;
        this.configurer = configurer;
        this.tracing = tracing;
    }

    Object listen(Command.Listen command) {
        Class<? extends Handlers.Handler> type = Handlers.BY_NAME.get(requireNonNullElse(command.handler(), ""));
        if (type == null || byQueue.containsKey(command.queue())) {
            throw new IllegalArgumentException("listen needs a queue with no listener, and a handler among "
                    + Handlers.BY_NAME.keySet());
        }
        BlockingQueue<Object> events = new LinkedBlockingQueue<>();
        Handlers.Handler handler = BeanUtils.instantiateClass(type);
        handler.connect(events::add, tracing);

        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("command",
                Map.of("peer.queue", command.queue(), "peer.send-to", requireNonNullElse(command.sendTo(), ""))));
        context.register(Annotations.class);
        context.getBeanFactory().registerSingleton("observationRegistry", tracing.registry);
        context.registerBean("rabbitListenerContainerFactory", SimpleRabbitListenerContainerFactory.class,
                () -> containerFactory(command, events::add));
        context.registerBean(Handlers.Handler.class, () -> handler);
        context.refresh();
        byQueue.put(command.queue(), new Running(context, events));
        return null;
    }

    Object next(Command.Next command) throws InterruptedException {
        long timeout = requireNonNullElse(command.timeout(), Interop.TIMEOUT_MILLIS);
        Object event = running(command.queue()).events().poll(timeout, TimeUnit.MILLISECONDS);
        if (event instanceof Throwable failure) {
            throw new IllegalStateException("the listener failed", failure);
        }
        return event;
    }

    Object stop(Command.Stop command) {
        running(command.queue()).context().close();
        byQueue.remove(command.queue());
        return null;
    }

    @Override
    public void close() {
        byQueue.values().forEach(running -> running.context().close());
    }

    private Running running(String queue) {
        if (!byQueue.containsKey(queue)) {
            throw new IllegalArgumentException("no listener on " + queue);
        }
        return byQueue.get(queue);
    }

    private SimpleRabbitListenerContainerFactory containerFactory(Command.Listen command,
            Consumer<Throwable> failures) {
        Format format = Format.orDefault(command.format());
        SimpleRabbitListenerContainerFactory factory = new SimpleRabbitListenerContainerFactory();
        factory.setConnectionFactory(connections);
        factory.setMessageConverter(format.messageConverter());
        factory.setAfterReceivePostProcessors(new DelegatingDecompressingPostProcessor());
        factory.setBeforeSendReplyPostProcessors(format.compressor());
        factory.setObservationEnabled(command.observe());
        factory.setDefaultRequeueRejected(false);
        ConditionalRejectingErrorHandler usual = new ConditionalRejectingErrorHandler();
        factory.setErrorHandler(failure -> {
            failures.accept(failure);
            usual.handleError(failure);
        });
        factory.setReceiveTimeout(50L);
        if (command.configured()) {
            configurer.configure(factory, connections);
        }
        if (command.republish() != null) {
            factory.setAdviceChain(retryThenRepublish(command.republish()));
        }
        return factory;
    }

    private Advice retryThenRepublish(Command.Republish republish) {
        RabbitTemplate template = new RabbitTemplate(connections);
        var recoverer = new RepublishMessageRecoverer(template, republish.exchange(), republish.key());
        Declarations.ifGiven(republish.stackTrace(), recoverer::includeStackTrace);
        return RetryInterceptorBuilder.stateless()
                .maxRetries(republish.retries())
                .backOffOptions(1, 1, 1)
                .recoverer(recoverer)
                .build();
    }
}
