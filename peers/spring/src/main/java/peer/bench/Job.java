package peer.bench;

/** One run, as the benchmark's harness defines it. */
record Job(String task, int port, String queue, int leadIn, int count, String sample) {
    int total() {
        return leadIn + count;
    }
}
