package busbridge.jms;

import java.util.Map;

import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;

/** Keeps what cannot cross on the provider, in the session's transaction, with its reason. */
final class ExceptionQueue {
    private final MessageProducer producer;

    ExceptionQueue(Session session, Queue queue) throws JMSException {
        producer = session.createProducer(queue);
    }

    /** `address` is where the message was going to, or was pulled from. */
    void put(Message message, int priority, String address, String reason) throws JMSException {
        // Clearing is the only way to make a received message's properties writable.
        Map<String, Object> properties = ToAmqp.properties(message);
        message.clearProperties();
        properties.put("BusbridgeExceptionMessage", reason);
        properties.put("BusbridgeExceptionProblemDestination", address);
        properties.put("BusbridgeExceptionTimestamp", System.currentTimeMillis());
        if (message.getJMSMessageID() != null) {
            properties.putIfAbsent(Names.MESSAGE_ID, message.getJMSMessageID());
        }
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            try {
                ToJms.setProperty(message, property.getKey(), property.getValue());
            } catch (
                    JMSException
                            refused) { // It came through one of the provider's other protocols.
                Connector.LOG.warning(Failures.describe(refused));
            }
        }
        producer.send(message, DeliveryMode.PERSISTENT, priority, Message.DEFAULT_TIME_TO_LIVE);
        Connector.LOG.warning(
                Failures.printable(
                        "moving a message for " + address + " to the exception queue: " + reason));
    }
}
