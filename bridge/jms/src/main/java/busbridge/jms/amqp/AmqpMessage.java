package busbridge.jms.amqp;

import busbridge.common.Failures;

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
public final class AmqpMessage {
    public Header header = new Header();
    public Map<Symbol, Object> deliveryAnnotations = Collections.emptyMap();
    public Map<Symbol, Object> annotations = Collections.emptyMap();
    public Properties properties = new Properties();
    public Map<String, Object> application = Collections.emptyMap();
    public final List<Section> body = new ArrayList<>();

    public static AmqpMessage decode(Codec codec, byte[] bytes) throws MessageFormatException {
        AmqpMessage message = new AmqpMessage();
        try {
            codec.decode(bytes).forEach(message::add);
        } catch (RuntimeException | StackOverflowError failure) {
            throw Failures.unconvertible("cannot decode the AMQP message", failure);
        }
        return message;
    }

    public byte[] encode(Codec codec) {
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
    public int annotation(Symbol key) {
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
