package busbridge.jms.convert;

import busbridge.common.Address;
import busbridge.jms.amqp.AmqpMessage;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.provider.Provider;

import javax.jms.JMSException;
import javax.jms.Message;

/**
 * Carries the list of those who have a publication through the provider, so that the bridge does
 * not deliver it twice when it is pulled back. The list holds for one topic: an application that
 * publishes the message again elsewhere copies its properties, but makes a new publication.
 */
public final class SeenBy {
    private SeenBy() {}

    public static void toJms(AmqpMessage amqp, Address topic, Message message) throws JMSException {
        Object seen = amqp.deliveryAnnotations.get(WireNames.SEEN);
        if (seen != null) {
            message.setStringProperty(WireNames.SEEN_BY, seen.toString());
            message.setStringProperty(WireNames.SEEN_ON, key(topic));
        }
    }

    /** `amqp` was converted from a message that was published on `topic`. */
    public static void toAmqp(Address topic, AmqpMessage amqp) {
        Object seen = amqp.application.remove(WireNames.SEEN_BY);
        if (key(topic).equals(amqp.application.remove(WireNames.SEEN_ON)) && seen != null) {
            amqp.deliveryAnnotations.put(WireNames.SEEN, seen.toString());
        }
    }

    private static String key(Address topic) {
        return Provider.topicSpace(topic) + ":" + topic.name;
    }
}
