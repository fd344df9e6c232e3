package peer.model;

import java.io.Serializable;

/** A type that the interop tests exchange. Its {@code __TypeId__} is its class name. */
public record Order(long id, String item) implements Serializable {}
