package peer.interop;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.support.converter.DefaultJacksonJavaTypeMapper;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.amqp.support.postprocessor.DeflaterPostProcessor;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import peer.model.Refund;

/** Chooses among Spring's converters and compressors. */
record Format(String converter, String charset, String compress) {
    private static final String MODEL = Refund.class.getPackageName();

    static Format orDefault(Format format) {
        return format == null ? new Format(null, null, null) : format;
    }

    MessageConverter messageConverter() {
        String encoding = Objects.requireNonNullElse(charset, "UTF-8");
        switch (Objects.requireNonNullElse(converter, "simple")) {
            case "simple":
                SimpleMessageConverter simple = new SimpleMessageConverter();
                simple.setDefaultCharset(encoding);
                simple.setAllowedListPatterns(List.of(MODEL + ".*", "java.lang.*", "java.util.*"));
                return simple;
            case "json":
                DefaultJacksonJavaTypeMapper types = new DefaultJacksonJavaTypeMapper();
                types.addTrustedPackages(MODEL);
                types.setIdClassMapping(Map.of("refund", Refund.class));
                JacksonJsonMessageConverter json = new JacksonJsonMessageConverter();
                json.setJavaTypeMapper(types);
                json.setDefaultCharset(encoding);
                return json;
            default:
                throw new IllegalArgumentException("unknown converter " + converter);
        }
    }

    MessagePostProcessor compressor() {
        return switch (Objects.requireNonNullElse(compress, "none")) {
            case "none" -> message -> message;
            case "gzip" -> new GZipPostProcessor();
            case "deflate" -> new DeflaterPostProcessor();
            default -> throw new IllegalArgumentException("unknown compression " + compress);
        };
    }
}
