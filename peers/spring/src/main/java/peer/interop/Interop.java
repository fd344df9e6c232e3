package peer.interop;

import io.micrometer.observation.ObservationRegistry;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import peer.Lines;

/** The interop tests' peer: answers each command line with one line, {@code ok} or {@code error}. */
@EnableAutoConfiguration
public class Interop {
    static final long TIMEOUT_MILLIS = 30_000;

    public static void serve(String[] arguments) {
        var application = new SpringApplicationBuilder(Interop.class)
                .properties("spring.rabbitmq.publisher-confirm-type=simple");
        try (var context = application.run(arguments); var listeners = context.getBean(Listeners.class)) {
            var dispatcher = new Dispatcher(
                    context.getBean(Declarations.class), context.getBean(Templates.class), listeners);
            Lines.print(Map.of("ok", "ready"));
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
    Listeners listeners(ConnectionFactory connections, Tracing tracing) {
        return new Listeners(connections, tracing);
    }

    private record Dispatcher(Declarations declarations, Templates templates, Listeners listeners) {
        Map<String, Object> answer(String line) {
            try {
                return Collections.singletonMap("ok", perform(Lines.JSON.readValue(line, Command.class)));
            } catch (Exception failure) {
                List<String> causes = new ArrayList<>();
                for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                    causes.add(cause.toString());
                }
                return Map.of("error", String.join("; caused by ", causes));
            }
        }

        private Object perform(Command command) throws InterruptedException {
            if (command instanceof Command.Queue queue) return declarations.queue(queue);
            if (command instanceof Command.Exchange exchange) return declarations.exchange(exchange);
            if (command instanceof Command.Bind bind) return declarations.bind(bind);
            if (command instanceof Command.Send send) return templates.send(send);
            if (command instanceof Command.Call call) return templates.call(call);
            if (command instanceof Command.Receive receive) return templates.receive(receive);
            if (command instanceof Command.Listen listen) return listeners.listen(listen);
            if (command instanceof Command.Next next) return listeners.next(next);
            return listeners.stop((Command.Stop) command);
        }
    }
}
