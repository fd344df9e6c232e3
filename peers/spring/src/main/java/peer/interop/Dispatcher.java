package peer.interop;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import peer.Lines;

/** Runs commands on one Boot application at a time. A new application is far cheaper than a new JVM. */
final class Dispatcher implements AutoCloseable {
    private ConfigurableApplicationContext application;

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

    @Override
    public void close() {
        if (application != null) {
            // The listeners have contexts of their own, and must stop while they still have a connection.
            bean(Listeners.class).close();
            application.close();
            application = null;
        }
    }

    private Object perform(Command command) throws InterruptedException {
        if (command instanceof Command.Boot boot) return boot(boot);
        if (command instanceof Command.Settings) return Settings.of(application());
        if (command instanceof Command.Queue queue) return bean(Declarations.class).queue(queue);
        if (command instanceof Command.Exchange exchange) return bean(Declarations.class).exchange(exchange);
        if (command instanceof Command.Bind bind) return bean(Declarations.class).bind(bind);
        if (command instanceof Command.Send send) return bean(Templates.class).send(send);
        if (command instanceof Command.Call call) return bean(Templates.class).call(call);
        if (command instanceof Command.Receive receive) return bean(Templates.class).receive(receive);
        if (command instanceof Command.Listen listen) return bean(Listeners.class).listen(listen);
        if (command instanceof Command.Next next) return bean(Listeners.class).next(next);
        if (command instanceof Command.Stop stop) return bean(Listeners.class).stop(stop);
        close();
        return null;
    }

    private Object boot(Command.Boot command) {
        close();
        application = new SpringApplicationBuilder(Interop.class)
                .properties("spring.rabbitmq.publisher-confirm-type=simple")
                .run(command.arguments().toArray(String[]::new));
        return null;
    }

    private ConfigurableApplicationContext application() {
        if (application == null) {
            throw new IllegalStateException("no application is running; send boot first");
        }
        return application;
    }

    private <T> T bean(Class<T> type) {
        return application().getBean(type);
    }
}
