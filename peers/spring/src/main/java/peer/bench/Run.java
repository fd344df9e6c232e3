package peer.bench;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import peer.Lines;

/** A job in progress. The clock starts at the last message of the lead-in and stops at the last of all. */
final class Run {
    record Report(long handled, long checksum, long elapsedNanos, long cpuNanos, long firstMessageAt,
            long[] latencyNanos) {}

    final Job job;
    private final Order sample;
    private final CompletableFuture<Void> finished = new CompletableFuture<>();
    /** For each message its send time, and once it is recorded its latency. Empty if the task measures none. */
    private final long[] nanos;
    private long handled, checksum, elapsedNanos, cpuNanos, firstMessageAt;

    Run(Job job) {
        this.job = job;
        sample = Lines.JSON.readValue(job.sample(), Order.class);
        nanos = new long[Set.of("awaited", "rpc", "confirmed-rpc", "latency").contains(job.task()) ? job.total() : 0];
    }

    long id(long index) {
        return sample.id() + index;
    }

    /** Makes the order to send next. Its latency counts from now. */
    Order order(int index) {
        if (index < nanos.length) {
            synchronized (this) {
                nanos[index] = System.nanoTime();
            }
        }
        return sample.withId(id(index));
    }

    /** Counts a message as done: handled, confirmed or answered. */
    synchronized void record(long id) {
        checksum += id * id;
        if (++handled == 1) {
            firstMessageAt = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
        }
        int index = (int) (id - sample.id());
        if (index < nanos.length) {
            nanos[index] = System.nanoTime() - nanos[index];
        }
        if (handled == job.leadIn()) {
            cpuNanos = -processCpuNanos();
            elapsedNanos = -System.nanoTime();
        } else if (handled == job.total()) {
            elapsedNanos += System.nanoTime();
            cpuNanos += processCpuNanos();
            finished.complete(null);
        }
    }

    void fail(String reason) {
        finished.completeExceptionally(new IllegalStateException(reason));
    }

    void awaitFinish() {
        finished.join();
    }

    synchronized Report report() {
        long[] timed = Arrays.copyOfRange(nanos, Math.min(job.leadIn(), nanos.length), nanos.length);
        return new Report(handled, checksum, elapsedNanos, cpuNanos, firstMessageAt, timed);
    }

    private static long processCpuNanos() {
        return ((OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }
}
