import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Enumeration;

import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageEOFException;
import javax.jms.ObjectMessage;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.StreamMessage;
import javax.jms.TextMessage;
import javax.jms.Topic;

/** JMS messages as JSON. A typed value is a pair such as ["Short", "7"]. */
final class JsonMessages {
    private JsonMessages() {}

    static Message build(Session session, JsonObject json) throws JMSException {
        Message message = withBody(session, json);
        if (json.has("correlation_id"))
            message.setJMSCorrelationID(json.get("correlation_id").getAsString());
        if (json.has("type")) message.setJMSType(json.get("type").getAsString());
        if (json.has("properties"))
            for (String name : json.getAsJsonObject("properties").keySet())
                message.setObjectProperty(
                        name, value(json.getAsJsonObject("properties").get(name)));
        return message;
    }

    private static Message withBody(Session session, JsonObject json) throws JMSException {
        if (json.has("text"))
            return session.createTextMessage(
                    json.get("text").isJsonNull() ? null : json.get("text").getAsString());
        if (json.has("bytes")) {
            BytesMessage message = session.createBytesMessage();
            message.writeBytes(Base64.getDecoder().decode(json.get("bytes").getAsString()));
            return message;
        }
        if (json.has("map")) {
            MapMessage message = session.createMapMessage();
            for (String name : json.getAsJsonObject("map").keySet())
                message.setObject(name, value(json.getAsJsonObject("map").get(name)));
            return message;
        }
        if (json.has("stream")) {
            StreamMessage message = session.createStreamMessage();
            for (JsonElement item : json.getAsJsonArray("stream")) message.writeObject(value(item));
            return message;
        }
        if (json.has("object"))
            return session.createObjectMessage((Serializable) value(json.get("object")));
        return session.createMessage();
    }

    static JsonObject describe(Message message) throws JMSException {
        JsonObject json = new JsonObject();
        json.addProperty("id", message.getJMSMessageID());
        json.addProperty("correlation_id", message.getJMSCorrelationID());
        json.addProperty("type", message.getJMSType());
        json.addProperty("priority", message.getJMSPriority());
        json.addProperty("persistent", message.getJMSDeliveryMode() == 2);
        json.addProperty("expiration", message.getJMSExpiration());
        if (message.getJMSReplyTo() instanceof Queue)
            json.addProperty(
                    "reply_to", "queue:" + ((Queue) message.getJMSReplyTo()).getQueueName());
        if (message.getJMSReplyTo() instanceof Topic)
            json.addProperty(
                    "reply_to", "topic:" + ((Topic) message.getJMSReplyTo()).getTopicName());
        JsonObject properties = new JsonObject();
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            properties.add(name, pair(message.getObjectProperty(name)));
        }
        json.add("properties", properties);
        describeBody(message, json);
        return json;
    }

    private static void describeBody(Message message, JsonObject json) throws JMSException {
        if (message instanceof TextMessage) {
            json.addProperty("text", ((TextMessage) message).getText());
        } else if (message instanceof BytesMessage) {
            byte[] bytes = new byte[(int) ((BytesMessage) message).getBodyLength()];
            ((BytesMessage) message).readBytes(bytes);
            json.addProperty("bytes", Base64.getEncoder().encodeToString(bytes));
        } else if (message instanceof MapMessage) {
            JsonObject map = new JsonObject();
            for (Enumeration<?> all = ((MapMessage) message).getMapNames();
                    all.hasMoreElements(); ) {
                String name = (String) all.nextElement();
                map.add(name, pair(((MapMessage) message).getObject(name)));
            }
            json.add("map", map);
        } else if (message instanceof StreamMessage) {
            JsonArray items = new JsonArray();
            try {
                while (true) items.add(pair(((StreamMessage) message).readObject()));
            } catch (MessageEOFException end) {
                json.add("stream", items);
            }
        } else if (message instanceof ObjectMessage) {
            json.add("object", pair(((ObjectMessage) message).getObject()));
        }
    }

    private static Object value(JsonElement pair) {
        if (pair.isJsonNull()) return null;
        String type = pair.getAsJsonArray().get(0).getAsString();
        String text = pair.getAsJsonArray().get(1).getAsString();
        return switch (type) {
            case "Boolean" -> Boolean.valueOf(text);
            case "Byte" -> Byte.valueOf(text);
            case "Short" -> Short.valueOf(text);
            case "Character" -> text.charAt(0);
            case "Integer" -> Integer.valueOf(text);
            case "Long" -> Long.valueOf(text);
            case "Float" -> Float.valueOf(text);
            case "Double" -> Double.valueOf(text);
            case "String" -> text;
            case "byte[]" -> Base64.getDecoder().decode(text);
            case "ArrayList" -> new ArrayList<>(Arrays.asList(text.replaceAll("[\\[\\]]", "")));
            case "Parcel" -> new Parcel(text);
            default -> throw new IllegalArgumentException(type);
        };
    }

    private static JsonElement pair(Object value) {
        if (value == null) return null;
        JsonArray pair = new JsonArray();
        pair.add(value.getClass().getSimpleName());
        pair.add(
                value instanceof byte[] bytes
                        ? Base64.getEncoder().encodeToString(bytes)
                        : value.toString());
        return pair;
    }

    /** The connector does not have this class, so it could not deserialize one. */
    record Parcel(String label) implements Serializable {
        @Override
        public String toString() {
            return label;
        }
    }
}
