package peer;

import peer.bench.Bench;
import peer.interop.Interop;

/** Picks one of the jar's two uses. */
public final class Peer {
    public static void main(String[] args) throws Exception {
        switch (args.length == 0 ? "" : args[0]) {
            case "bench" -> Bench.serve();
            case "interop" -> Interop.serve();
            default -> {
                System.err.println("usage: java -jar spring-peer.jar bench | interop");
                System.exit(2);
            }
        }
    }
}
