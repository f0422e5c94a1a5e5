package busbridge.jms.convert;

import busbridge.common.Failures;
import busbridge.jms.amqp.AmqpMessage;
import busbridge.jms.amqp.Codec;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.settings.Log;

import org.apache.qpid.proton.amqp.Binary;
import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.UnsignedByte;
import org.apache.qpid.proton.amqp.UnsignedInteger;
import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.UnsignedShort;
import org.apache.qpid.proton.amqp.messaging.AmqpSequence;
import org.apache.qpid.proton.amqp.messaging.AmqpValue;
import org.apache.qpid.proton.amqp.messaging.Data;
import org.apache.qpid.proton.amqp.messaging.Properties;
import org.apache.qpid.proton.amqp.messaging.Section;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.logging.Level;
import java.util.regex.Pattern;

import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageFormatException;
import javax.jms.ObjectMessage;
import javax.jms.Session;
import javax.jms.StreamMessage;

/** Makes JMS messages from AMQP ones. What JMS cannot express is a MessageFormatException. */
public final class ToJms {
    private static final Pattern UTF8_TEXT =
            Pattern.compile(
                    "(text/[^;]+|application/([^;]+\\+)?(json|xml))(;"
                            + " *charset=\"?(utf-8|us-ascii)\"?)?",
                    Pattern.CASE_INSENSITIVE);

    private final Session session;
    private final ObjectBodies objects;

    public ToJms(Session session, ObjectBodies objects) {
        this.session = session;
        this.objects = objects;
    }

    /** Everything but the reply-to, and the header fields that are arguments of a send. */
    public Message convert(AmqpMessage amqp) throws JMSException {
        try {
            Message message = withBody(amqp);
            copyFields(amqp.properties, message);
            for (Map.Entry<String, Object> property : amqp.application.entrySet()) {
                if (property.getKey().equals(WireNames.STATE)) {
                    throw new MessageFormatException(
                            "the property " + WireNames.STATE + " is reserved");
                }
                setProperty(message, property.getKey(), scalar(property.getValue()));
            }
            return message;
        } catch (RuntimeException failure) {
            throw Failures.unconvertible("cannot convert the message", failure);
        }
    }

    /** Names that start with JMS belong to providers, and each takes only some of them. */
    private static void setProperty(Message message, String name, Object value)
            throws JMSException {
        try {
            message.setObjectProperty(name, value);
        } catch (JMSException | RuntimeException failure) {
            if (!name.startsWith("JMS")) {
                throw Failures.unconvertible("cannot set the property '" + name + "'", failure);
            }
            Log.CONNECTOR.log(Level.FINEST, "the provider keeps a property to itself", failure);
        }
    }

    /** Readies a message to be sent again, which replaces its id: a property keeps the first. */
    public static void addProperties(Message message, Map<String, ?> added) throws JMSException {
        // Clearing is the only way to make a received message's properties writable.
        Map<String, Object> properties = ToAmqp.properties(message);
        message.clearProperties();
        properties.putAll(added);
        if (message.getJMSMessageID() != null) {
            properties.putIfAbsent(WireNames.MESSAGE_ID, message.getJMSMessageID());
        }
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            try {
                setProperty(message, property.getKey(), property.getValue());
            } catch (JMSException refused) {
                // The name is illegal in JMS: the message came through another protocol.
                Log.CONNECTOR.warning(Failures.describe(refused));
            }
        }
    }

    public BytesMessage bytesMessage(byte[] bytes) throws JMSException {
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(bytes);
        return message;
    }

    private static void copyFields(Properties fields, Message message) throws JMSException {
        if (fields.getCorrelationId() != null) {
            setCorrelationId(message, idText(fields.getCorrelationId()));
        }
        if (fields.getSubject() != null) {
            message.setJMSType(fields.getSubject());
        }
        if (fields.getGroupId() != null) {
            setProperty(message, WireNames.GROUP_ID, fields.getGroupId());
        }
        if (fields.getGroupSequence() != null && fields.getGroupSequence().intValue() > 0) {
            setProperty(message, WireNames.GROUP_SEQUENCE, fields.getGroupSequence().intValue());
        }
        if (fields.getMessageId() != null) {
            setProperty(message, WireNames.MESSAGE_ID, idText(fields.getMessageId()));
        }
        String contentType = contentType(fields);
        if (!contentType.isEmpty()
                && !contentType.equals(WireNames.OCTETS)
                && !contentType.equals(WireNames.SERIALIZED)) {
            setProperty(message, WireNames.CONTENT_TYPE, contentType);
        }
    }

    /** IBM's providers want hexadecimal after "ID:", which other clients' message ids are not. */
    private static void setCorrelationId(Message message, String id) throws JMSException {
        try {
            message.setJMSCorrelationID(id);
            if (id.equals(message.getJMSCorrelationID()) && !id.startsWith(WireNames.WRAPPED)) {
                return;
            }
        } catch (JMSException refused) {
            Log.CONNECTOR.log(Level.FINEST, "wrapping a correlation id", refused);
        }
        message.setJMSCorrelationID(WireNames.WRAPPED + id);
    }

    private static String idText(Object id) {
        if (!(id instanceof Binary)) {
            return id.toString();
        }
        StringBuilder text = new StringBuilder("ID:");
        for (byte octet : Codec.bytes((Binary) id)) {
            text.append(Character.forDigit(octet >> 4 & 15, 16))
                    .append(Character.forDigit(octet & 15, 16));
        }
        return text.toString();
    }

    private static String contentType(Properties fields) {
        return fields.getContentType() == null ? "" : fields.getContentType().toString();
    }

    private Message withBody(AmqpMessage amqp) throws JMSException {
        Object body = joined(amqp.body);
        int type = amqp.annotation(WireNames.MESSAGE_TYPE);
        if (body == null) {
            return empty(type);
        }
        if (body instanceof String) {
            return session.createTextMessage((String) body);
        }
        if (body instanceof byte[]) {
            return fromBytes((byte[]) body, type, amqp.properties);
        }
        if (body instanceof Map) {
            MapMessage message = session.createMapMessage();
            for (Map.Entry<?, ?> entry : ((Map<?, ?>) body).entrySet()) {
                Object key = scalar(entry.getKey());
                if (!(key instanceof String)) {
                    throw new MessageFormatException("a JMS map has only strings as keys");
                }
                message.setObject((String) key, scalar(entry.getValue()));
            }
            return message;
        }
        if (body instanceof List) {
            StreamMessage message = session.createStreamMessage();
            for (Object item : (List<?>) body) {
                message.writeObject(scalar(item));
            }
            return message;
        }
        throw new MessageFormatException(
                "JMS has no body for a single " + body.getClass().getSimpleName());
    }

    /** The body as one value, with binary as a byte array. */
    private static Object joined(List<Section> body) {
        if (body.isEmpty()) {
            return null;
        }
        if (body.get(0) instanceof AmqpValue) {
            Object value = ((AmqpValue) body.get(0)).getValue();
            return value instanceof Binary ? Codec.bytes((Binary) value) : value;
        }
        if (body.get(0) instanceof AmqpSequence) {
            List<Object> items = new ArrayList<>();
            body.forEach(section -> items.addAll((List<?>) ((AmqpSequence) section).getValue()));
            return items;
        }
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        for (Section section : body) {
            Binary part = ((Data) section).getValue();
            if (part != null) {
                bytes.write(part.getArray(), part.getArrayOffset(), part.getLength());
            }
        }
        return bytes.toByteArray();
    }

    private Message empty(int type) throws JMSException {
        switch (type) {
            case WireNames.OBJECT:
                return session.createObjectMessage();
            case WireNames.MAP:
                return session.createMapMessage();
            case WireNames.BYTES:
                return session.createBytesMessage();
            case WireNames.STREAM:
                return session.createStreamMessage();
            case WireNames.TEXT:
                return session.createTextMessage();
            default:
                return session.createMessage();
        }
    }

    private Message fromBytes(byte[] bytes, int type, Properties fields) throws JMSException {
        if (type == WireNames.OBJECT || contentType(fields).equals(WireNames.SERIALIZED)) {
            ObjectMessage message = session.createObjectMessage();
            objects.write(message, bytes);
            return message;
        }
        boolean isText =
                type == WireNames.TEXT
                        || type < 0 && UTF8_TEXT.matcher(contentType(fields)).matches();
        if (!isText) {
            return bytesMessage(bytes);
        }
        try {
            return session.createTextMessage(
                    StandardCharsets.UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString());
        } catch (CharacterCodingException notText) {
            return bytesMessage(bytes);
        }
    }

    /** The nearest JMS type that holds the whole value. */
    private static Object scalar(Object value) throws MessageFormatException {
        if (value == null
                || value instanceof String
                || value instanceof Boolean
                || value instanceof Character
                || value instanceof Byte
                || value instanceof Short
                || value instanceof Integer
                || value instanceof Long
                || value instanceof Float
                || value instanceof Double) {
            return value;
        }
        if (value instanceof UnsignedByte || value instanceof UnsignedShort) {
            return ((Number) value).intValue();
        }
        if (value instanceof UnsignedInteger || value instanceof UnsignedLong) {
            long number = ((Number) value).longValue();
            return number < 0 ? value.toString() : (Object) number;
        }
        if (value instanceof Date) {
            return ((Date) value).getTime();
        }
        if (value instanceof Symbol || value instanceof UUID) {
            return value.toString();
        }
        if (value instanceof Binary) {
            return Codec.bytes((Binary) value);
        }
        String kind =
                value instanceof Map
                        ? "nested map"
                        : value instanceof List ? "nested list" : value.getClass().getSimpleName();
        throw new MessageFormatException("JMS has no type for a " + kind);
    }
}
