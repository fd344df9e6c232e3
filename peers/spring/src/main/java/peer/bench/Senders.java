package peer.bench;

import com.rabbitmq.client.ConfirmCallback;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Phaser;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.core.ParameterizedTypeReference;

/** The sending workloads. Each holds its channel with {@code invoke}, which saves a trip to the cache a message. */
final class Senders {
    static final int WINDOW = 1_000;
    private static final long CONFIRM_TIMEOUT_MILLIS = 30_000;
    private static final long PACE_NANOS = 1_000_000;
    private static final ParameterizedTypeReference<Order> ORDER = new ParameterizedTypeReference<>() {};

    private final RabbitTemplate template;
    private final Run run;
    private final Job job;

    Senders(RabbitTemplate template, Run run) {
        this.template = template;
        this.run = run;
        job = run.job;
        template.setUsePublisherConnection(true);
    }

    /** One channel with a sliding window of unconfirmed sends. */
    void pipeline() {
        Semaphore window = new Semaphore(WINDOW);
        BitSet confirmed = new BitSet(job.total());
        int[] oldest = {0};
        ConfirmCallback onAck = (tag, multiple) -> {
            int settled = 0;
            for (int index = multiple ? oldest[0] : (int) tag - 1; index < tag; index++) {
                if (!confirmed.get(index)) {
                    confirmed.set(index);
                    run.record(run.id(index));
                    settled++;
                }
            }
            oldest[0] = confirmed.nextClearBit(oldest[0]);
            window.release(settled);
        };
        template.invoke(operations -> {
            for (int index = 0; index < job.total(); index++) {
                if (index == job.leadIn()) {
                    template.waitForConfirmsOrDie(CONFIRM_TIMEOUT_MILLIS);
                }
                window.acquireUninterruptibly();
                send(index);
            }
            run.awaitFinish();
            return null;
        }, onAck, (tag, multiple) -> run.fail("the broker refused a message"));
    }

    void awaitEach() {
        sendAndAwait(0, job.total(), 1);
    }

    /** A thread and a channel for each caller, as in a servlet application. */
    void fromCallers() throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(WINDOW);
        try {
            openChannels(threads);
            for (int[] phase : new int[][] {{0, job.leadIn()}, {job.leadIn(), job.total()}}) {
                List<Callable<Object>> callers = new ArrayList<>();
                for (int caller = 0; caller < WINDOW; caller++) {
                    int first = phase[0] + caller;
                    callers.add(Executors.callable(() -> sendAndAwait(first, phase[1], WINDOW)));
                }
                for (Future<Object> caller : threads.invokeAll(callers)) {
                    caller.get();
                }
            }
        } finally {
            threads.shutdownNow();
        }
    }

    /** Fills the channel cache, so that no channel is opened while the clock runs. */
    private void openChannels(ExecutorService threads) throws InterruptedException {
        Phaser allOpen = new Phaser(WINDOW);
        Callable<Object> holdChannel = () -> template.invoke(operations -> allOpen.arriveAndAwaitAdvance());
        threads.invokeAll(Collections.nCopies(WINDOW, holdChannel));
    }

    void callInTurn() {
        for (int index = 0; index < job.total(); index++) {
            Order reply = template.convertSendAndReceiveAsType("", job.queue(), run.order(index), ORDER);
            if (reply == null || reply.id() != run.id(index)) {
                throw new IllegalStateException("request " + run.id(index) + " got the reply " + reply);
            }
            run.record(reply.id());
        }
    }

    /** No send waits for an earlier confirm. The listener records each message. */
    void atAFixedRate() {
        template.invoke(operations -> {
            long start = System.nanoTime();
            for (int index = 0; index < job.total(); index++) {
                for (long wait; (wait = start + index * PACE_NANOS - System.nanoTime()) > 0; ) {
                    LockSupport.parkNanos(wait);
                }
                send(index);
            }
            template.waitForConfirmsOrDie(CONFIRM_TIMEOUT_MILLIS);
            return null;
        });
        run.awaitFinish();
    }

    private void sendAndAwait(int first, int end, int step) {
        template.invoke(operations -> {
            for (int index = first; index < end; index += step) {
                send(index);
                template.waitForConfirmsOrDie(CONFIRM_TIMEOUT_MILLIS);
                run.record(run.id(index));
            }
            return null;
        });
    }

    private void send(int index) {
        template.convertAndSend("", job.queue(), run.order(index));
    }
}
