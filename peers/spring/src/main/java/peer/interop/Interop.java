package peer.interop;

import io.micrometer.observation.ObservationRegistry;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.rabbitmq.autoconfigure.SimpleRabbitListenerContainerFactoryConfigurer;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import peer.Lines;

/** The interop tests' peer: answers each command line with one line, {@code ok} or {@code error}. */
@EnableAutoConfiguration
public class Interop {
    static final long TIMEOUT_MILLIS = 30_000;

    public static void serve() {
        try (var dispatcher = new Dispatcher()) {
            for (String line : Lines.input()) {
                Lines.print(dispatcher.answer(line));
            }
        }
    }

    @Bean
    Tracing tracing() {
        return new Tracing();
    }

    @Bean
    ObservationRegistry observationRegistry(Tracing tracing) {
        return tracing.registry;
    }

    @Bean
    ThreadPoolTaskScheduler scheduler() {
        return new ThreadPoolTaskScheduler();
    }

    @Bean
    Declarations declarations(AmqpAdmin admin) {
        return new Declarations(admin);
    }

    @Bean
    Templates templates(ApplicationContext context, ConnectionFactory connections, TaskScheduler scheduler,
            Tracing tracing) {
        return new Templates(context, connections, scheduler, tracing);
    }

    @Bean
    Listeners listeners(ConnectionFactory connections, SimpleRabbitListenerContainerFactoryConfigurer configurer,
            Tracing tracing) {
        return new Listeners(connections, configurer, tracing);
    }
}
