package peer.bench;

import java.util.HashMap;
import java.util.Map;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import peer.Lines;

/** The benchmark's contender. Each job is a Boot application of its own, in a JVM that stays warm. */
@EnableAutoConfiguration
public class Bench {
    /** Shared between jobs, so that the code that Jackson generates stays compiled. */
    private static final MessageConverter JSON = new JacksonJsonMessageConverter(Order.class.getPackageName());

    public static void serve() {
        try {
            for (String line : Lines.input()) {
                Run run = new Run(Lines.JSON.readValue(line, Job.class));
                perform(run);
                Lines.print(run.report());
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    @Bean
    MessageConverter messageConverter() {
        return JSON;
    }

    static class Listener {
        private final Run run;

        Listener(Run run) {
            this.run = run;
        }

        @RabbitListener(queues = "${bench.queue}")
        public void onOrder(Order order) {
            run.record(order.id());
        }
    }

    static class Server {
        @RabbitListener(queues = "${bench.queue}")
        public Order onRequest(Order order) {
            return order;
        }
    }

    private static void perform(Run run) throws Exception {
        try (ConfigurableApplicationContext context = start(run)) {
            Senders senders = new Senders(context.getBean(RabbitTemplate.class), run);
            switch (run.job.task()) {
                case "listen" -> run.awaitFinish();
                case "pipelined" -> senders.pipeline();
                case "awaited" -> senders.awaitEach();
                case "callers" -> senders.fromCallers();
                case "rpc", "confirmed-rpc" -> senders.callInTurn();
                case "latency" -> senders.atAFixedRate();
                default -> throw new IllegalArgumentException("unknown task " + run.job.task());
            }
        }
    }

    private static ConfigurableApplicationContext start(Run run) {
        Map<String, Object> properties = new HashMap<>();
        properties.put("bench.queue", run.job.queue());
        properties.put("spring.rabbitmq.host", "127.0.0.1");
        properties.put("spring.rabbitmq.port", run.job.port());
        properties.put("spring.rabbitmq.listener.simple.prefetch", 250);
        SpringApplicationBuilder application = new SpringApplicationBuilder(Bench.class)
                .registerShutdownHook(false)
                .initializers(context -> context.getBeanFactory().registerSingleton("run", run));
        switch (run.job.task()) {
            case "listen", "latency" -> application.sources(Listener.class);
            case "rpc", "confirmed-rpc" -> application.sources(Server.class);
            default -> { }
        }
        // Simple confirms are the cheapest kind, and a channel for each caller saves reopening them.
        if (!run.job.task().equals("listen") && !run.job.task().equals("rpc")) {
            properties.put("spring.rabbitmq.publisher-confirm-type", "simple");
            properties.put("spring.rabbitmq.cache.channel.size", Senders.WINDOW);
        }
        return application.properties(properties).run();
    }
}
