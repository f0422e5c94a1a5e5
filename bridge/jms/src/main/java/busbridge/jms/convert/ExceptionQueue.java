package busbridge.jms.convert;

import busbridge.common.Failures;
import busbridge.jms.settings.Log;

import java.util.LinkedHashMap;
import java.util.Map;

import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;

/** Keeps what cannot cross on the provider, in the session's transaction, with its reason. */
public final class ExceptionQueue {
    public final MessageProducer producer;

    public ExceptionQueue(Session session, Queue queue) throws JMSException {
        producer = session.createProducer(queue);
    }

    /** `address` is where the message was going to, or was pulled from. */
    public void put(Message message, int priority, String address, String reason)
            throws JMSException {
        Map<String, Object> properties = new LinkedHashMap<>();
        properties.put("BusbridgeExceptionMessage", reason);
        properties.put("BusbridgeExceptionProblemDestination", address);
        properties.put("BusbridgeExceptionTimestamp", System.currentTimeMillis());
        ToJms.addProperties(message, properties);
        producer.send(message, DeliveryMode.PERSISTENT, priority, Message.DEFAULT_TIME_TO_LIVE);
        Log.CONNECTOR.warning(
                Failures.printable(
                        "moving a message for " + address + " to the exception queue: " + reason));
    }
}
