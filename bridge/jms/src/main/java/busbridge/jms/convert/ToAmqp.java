package busbridge.jms.convert;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.jms.amqp.AmqpMessage;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.provider.Provider;

import org.apache.qpid.proton.amqp.Binary;
import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.UnsignedByte;
import org.apache.qpid.proton.amqp.UnsignedInteger;
import org.apache.qpid.proton.amqp.messaging.AmqpSequence;
import org.apache.qpid.proton.amqp.messaging.AmqpValue;
import org.apache.qpid.proton.amqp.messaging.Data;

import java.util.ArrayList;
import java.util.Date;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageEOFException;
import javax.jms.MessageFormatException;
import javax.jms.ObjectMessage;
import javax.jms.StreamMessage;
import javax.jms.TextMessage;

/** Makes AMQP messages from JMS ones, in the form that Qpid JMS reads. */
public final class ToAmqp {
    private static final long LONGEST_TTL = 0xFFFF_FFFEL;

    private final Provider provider;
    private final ObjectBodies objects;

    public ToAmqp(Provider provider, ObjectBodies objects) {
        this.provider = provider;
        this.objects = objects;
    }

    public AmqpMessage convert(Message message) throws JMSException {
        AmqpMessage amqp = new AmqpMessage();
        amqp.annotations = new HashMap<>();
        try {
            copyLifetime(message, amqp);
            copyFields(message, amqp);
            copyProperties(message, amqp);
            amqp.annotations.put(WireNames.MESSAGE_TYPE, copyBody(message, amqp));
        } catch (RuntimeException failure) {
            throw Failures.unconvertible("cannot convert the message", failure);
        }
        return amqp;
    }

    public static Map<String, Object> properties(Message message) throws JMSException {
        Map<String, Object> properties = new LinkedHashMap<>();
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            if (!name.equals(WireNames.DELIVERY_COUNT)) {
                properties.put(name, message.getObjectProperty(name));
            }
        }
        return properties;
    }

    public static byte[] bytes(BytesMessage message) throws JMSException {
        byte[] bytes = new byte[Math.toIntExact(message.getBodyLength())];
        message.readBytes(bytes);
        return bytes;
    }

    private static void copyLifetime(Message message, AmqpMessage amqp) throws JMSException {
        if (message.getJMSTimestamp() != 0) {
            amqp.properties.setCreationTime(new Date(message.getJMSTimestamp()));
        }
        if (message.getJMSExpiration() != 0) {
            amqp.properties.setAbsoluteExpiryTime(new Date(message.getJMSExpiration()));
            long left = Math.max(1, message.getJMSExpiration() - System.currentTimeMillis());
            amqp.header.setTtl(left > LONGEST_TTL ? null : UnsignedInteger.valueOf(left));
        }
    }

    private void copyFields(Message message, AmqpMessage amqp) throws JMSException {
        amqp.header.setDurable(message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
        amqp.header.setPriority(UnsignedByte.valueOf((byte) message.getJMSPriority()));
        amqp.properties.setMessageId(message.getJMSMessageID());
        amqp.properties.setSubject(message.getJMSType());
        String correlationId = message.getJMSCorrelationID();
        boolean wrapped = correlationId != null && correlationId.startsWith(WireNames.WRAPPED);
        amqp.properties.setCorrelationId(
                wrapped ? correlationId.substring(WireNames.WRAPPED.length()) : correlationId);
        if (message.getJMSReplyTo() != null) {
            Address replyTo = provider.address(message.getJMSReplyTo());
            amqp.properties.setReplyTo(replyTo.toString());
            amqp.annotations.put(
                    WireNames.REPLY_TYPE,
                    replyTo.isTopic ? WireNames.TO_TOPIC : WireNames.TO_QUEUE);
        }
    }

    private static void copyProperties(Message message, AmqpMessage amqp) throws JMSException {
        amqp.application = properties(message);
        Object group = amqp.application.remove(WireNames.GROUP_ID);
        Object sequence = amqp.application.remove(WireNames.GROUP_SEQUENCE);
        Object contentType = amqp.application.remove(WireNames.CONTENT_TYPE);
        if (group != null) {
            amqp.properties.setGroupId(group.toString());
        }
        if (sequence instanceof Integer) {
            amqp.properties.setGroupSequence(UnsignedInteger.valueOf((int) sequence));
        }
        if (contentType != null && contentType.toString().matches("\\p{ASCII}*")) {
            amqp.properties.setContentType(Symbol.valueOf(contentType.toString()));
        }
        for (Map.Entry<String, Object> property : amqp.application.entrySet()) {
            property.setValue(scalar(property.getValue()));
        }
    }

    /** Returns the type of the message. */
    private byte copyBody(Message message, AmqpMessage amqp) throws JMSException {
        if (message instanceof TextMessage) {
            amqp.body.add(new AmqpValue(((TextMessage) message).getText()));
            return WireNames.TEXT;
        }
        if (message instanceof BytesMessage) {
            amqp.body.add(new Data(new Binary(bytes((BytesMessage) message))));
            if (amqp.properties.getContentType() == null) {
                amqp.properties.setContentType(Symbol.valueOf(WireNames.OCTETS));
            }
            return WireNames.BYTES;
        }
        if (message instanceof MapMessage) {
            amqp.body.add(new AmqpValue(entries((MapMessage) message)));
            return WireNames.MAP;
        }
        if (message instanceof StreamMessage) {
            amqp.body.add(new AmqpSequence(items((StreamMessage) message)));
            return WireNames.STREAM;
        }
        if (message instanceof ObjectMessage) {
            byte[] bytes = objects.read((ObjectMessage) message);
            amqp.body.add(bytes == null ? new AmqpValue(null) : new Data(new Binary(bytes)));
            amqp.properties.setContentType(Symbol.valueOf(WireNames.SERIALIZED));
            return WireNames.OBJECT;
        }
        amqp.body.add(new AmqpValue(null));
        return WireNames.PLAIN;
    }

    private static Map<String, Object> entries(MapMessage message) throws JMSException {
        Map<String, Object> entries = new LinkedHashMap<>();
        for (Enumeration<?> names = message.getMapNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            entries.put(name, scalar(message.getObject(name)));
        }
        return entries;
    }

    private static List<Object> items(StreamMessage message) throws JMSException {
        List<Object> items = new ArrayList<>();
        try {
            while (true) {
                items.add(scalar(message.readObject()));
            }
        } catch (MessageEOFException end) {
            return items;
        }
    }

    private static Object scalar(Object value) throws MessageFormatException {
        if (value instanceof byte[]) {
            return new Binary((byte[]) value);
        }
        if (value == null
                || value instanceof String
                || value instanceof Number
                || value instanceof Boolean
                || value instanceof Character) {
            return value;
        }
        throw new MessageFormatException(value.getClass().getName() + " is not a JMS type");
    }
}
