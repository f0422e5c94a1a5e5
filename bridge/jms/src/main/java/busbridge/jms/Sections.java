package busbridge.jms;

import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.messaging.ApplicationProperties;
import org.apache.qpid.proton.amqp.messaging.DeliveryAnnotations;
import org.apache.qpid.proton.amqp.messaging.Footer;
import org.apache.qpid.proton.amqp.messaging.Header;
import org.apache.qpid.proton.amqp.messaging.MessageAnnotations;
import org.apache.qpid.proton.amqp.messaging.Properties;
import org.apache.qpid.proton.amqp.messaging.Section;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

import javax.jms.MessageFormatException;

/** An AMQP message. A section that is absent is empty here, never null. */
final class Sections {
    Header header = new Header();
    Map<Symbol, Object> deliveryAnnotations = Collections.emptyMap();
    Map<Symbol, Object> annotations = Collections.emptyMap();
    Properties properties = new Properties();
    Map<String, Object> application = Collections.emptyMap();
    final List<Section> body = new ArrayList<>();

    static Sections decode(Codec codec, byte[] bytes) throws MessageFormatException {
        Sections message = new Sections();
        try {
            codec.decode(bytes).forEach(message::add);
        } catch (RuntimeException | StackOverflowError failure) {
            throw Failures.unconvertible("cannot decode the AMQP message", failure);
        }
        return message;
    }

    byte[] encode(Codec codec) {
        List<Section> all = new ArrayList<>();
        all.add(header);
        all.add(new DeliveryAnnotations(deliveryAnnotations));
        all.add(new MessageAnnotations(annotations));
        all.add(properties);
        if (!application.isEmpty()) {
            all.add(new ApplicationProperties(application));
        }
        all.addAll(body);
        return codec.encode(all);
    }

    /** The value of an integer annotation, or -1. */
    int annotation(Symbol key) {
        Object value = annotations.get(key);
        return value instanceof Number ? ((Number) value).intValue() : -1;
    }

    private void add(Object section) {
        if (section instanceof Header) {
            header = (Header) section;
        } else if (section instanceof DeliveryAnnotations) {
            deliveryAnnotations = orEmpty(((DeliveryAnnotations) section).getValue());
        } else if (section instanceof MessageAnnotations) {
            annotations = orEmpty(((MessageAnnotations) section).getValue());
        } else if (section instanceof Properties) {
            properties = (Properties) section;
        } else if (section instanceof ApplicationProperties) {
            application = orEmpty(((ApplicationProperties) section).getValue());
        } else if (!(section instanceof Footer)) {
            body.add((Section) section);
        }
    }

    private static <K> Map<K, Object> orEmpty(Map<K, Object> map) {
        return map == null ? Collections.emptyMap() : map;
    }
}
