package peer.bench;

import java.util.List;

/** The message of every scenario: 256 bytes as JSON. */
public record Order(long id, String customer, String sku, int quantity, double price, boolean express,
        List<String> tags, String note) {
    Order withId(long newId) {
        return new Order(newId, customer, sku, quantity, price, express, tags, note);
    }
}
