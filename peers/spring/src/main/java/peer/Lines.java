package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.json.JsonMapper;

/** JSON lines on standard input and output, in UTF-8 whatever the locale. */
public final class Lines {
    public static final JsonMapper JSON = JsonMapper.builder()
            .enable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
            .disable(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES)
            .build();

    public static Iterable<String> input() {
        return new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines()::iterator;
    }

    public static void print(Object value) {
        System.out.writeBytes((JSON.writeValueAsString(value) + "\n").getBytes(UTF_8));
        System.out.flush();
    }
}
