package peer.model;

/** A type that the interop tests exchange. Its {@code __TypeId__} is the alias {@code refund}. */
public record Refund(long orderId, String reason) {}
