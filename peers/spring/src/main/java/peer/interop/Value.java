package peer.interop;

import com.rabbitmq.client.LongString;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Date;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import peer.Lines;
import peer.model.Order;
import peer.model.Refund;
import tools.jackson.core.type.TypeReference;

/** A body or header value with its Java type, which JSON alone would lose. */
record Value(String type, Object value) {
    private static final Map<String, Class<?>> SCALARS = Map.ofEntries(
            Map.entry("string", String.class), Map.entry("bytes", byte[].class), Map.entry("boolean", Boolean.class),
            Map.entry("byte", Byte.class), Map.entry("short", Short.class), Map.entry("int", Integer.class),
            Map.entry("long", Long.class), Map.entry("float", Float.class), Map.entry("double", Double.class),
            Map.entry("decimal", BigDecimal.class), Map.entry("order", Order.class), Map.entry("refund", Refund.class));

    /** The Java object that this describes. */
    Object toJava() {
        switch (type) {
            case "null":
                return null;
            case "timestamp":
                return new Date(((Number) value).longValue() * 1000);
            case "list":
                List<Object> list = new ArrayList<>();
                Lines.JSON.convertValue(value, new TypeReference<List<Value>>() {}).forEach(v -> list.add(v.toJava()));
                return list;
            case "map":
                Map<String, Object> map = new LinkedHashMap<>();
                Lines.JSON.convertValue(value, new TypeReference<Map<String, Value>>() {})
                        .forEach((key, entry) -> map.put(key, entry.toJava()));
                return map;
            case "bytes":
                int[] unsigned = Lines.JSON.convertValue(value, int[].class);
                byte[] bytes = new byte[unsigned.length];
                for (int index = 0; index < bytes.length; index++) {
                    bytes[index] = (byte) unsigned[index];
                }
                return bytes;
            default:
                if (!SCALARS.containsKey(type)) {
                    throw new IllegalArgumentException("unknown value type " + type);
                }
                return Lines.JSON.convertValue(value, SCALARS.get(type));
        }
    }

    /** Describes a Java object. */
    static Value of(Object object) {
        if (object == null) {
            return new Value("null", null);
        } else if (object instanceof Date date) {
            return new Value("timestamp", date.getTime() / 1000);
        } else if (object instanceof LongString text) {
            return of(text.toString());
        } else if (object instanceof Collection<?> list) {
            return new Value("list", list.stream().map(Value::of).toList());
        } else if (object instanceof Map<?, ?> map) {
            return new Value("map", ofEach(map));
        } else if (object instanceof byte[] bytes) {
            int[] unsigned = new int[bytes.length];
            Arrays.setAll(unsigned, index -> Byte.toUnsignedInt(bytes[index]));
            return new Value("bytes", unsigned);
        }
        return SCALARS.entrySet().stream()
                .filter(scalar -> scalar.getValue().isInstance(object))
                .map(scalar -> new Value(scalar.getKey(), object))
                .findFirst()
                .orElseGet(() -> new Value(object.getClass().getName(), object.toString()));
    }

    static Map<String, Value> ofEach(Map<?, ?> map) {
        Map<String, Value> values = new TreeMap<>();
        map.forEach((key, entry) -> values.put(key.toString(), of(entry)));
        return values;
    }
}
