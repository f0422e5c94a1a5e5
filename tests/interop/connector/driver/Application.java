import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.gson.JsonPrimitive;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.management.ManagementFactory;
import java.util.Collections;
import java.util.Enumeration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;
import javax.management.JMException;
import javax.management.ObjectName;

/**
 * A JMS application that does what a test asks in JSON. Destinations are written "queue:NAME",
 * "topic:NAME", "durable:SUBSCRIPTION:TOPIC", "reply:ID" (the reply-to of a message it received),
 * or as given to listen.
 */
final class Application {
    /** As the connector has them. */
    private static final int RECEIVE_BATCH = 4000;

    private record Listener(
            Connection connection,
            Session session,
            Destination destination,
            MessageConsumer consumer) {}

    private final ConnectionFactory factory;
    private final Map<String, Listener> listeners = new ConcurrentHashMap<>();
    private final Map<String, Destination> replyTo = new ConcurrentHashMap<>();

    Application(ConnectionFactory factory) {
        this.factory = factory;
    }

    String handle(String request) {
        JsonObject answer = new JsonObject();
        try {
            answer.add("result", run(JsonParser.parseString(request).getAsJsonObject()));
        } catch (JMSException | RuntimeException failure) {
            StringWriter trace = new StringWriter();
            failure.printStackTrace(new PrintWriter(trace));
            answer.addProperty("error", trace.toString());
        }
        return answer.toString();
    }

    private JsonElement run(JsonObject json) throws JMSException {
        String name = json.get("destination").getAsString();
        String operation = json.get("operation").getAsString();
        if (operation.equals("purge")) return purge(name.split(":")[1]);
        if (operation.equals("unlisten")) {
            listeners.remove(name).connection().close();
            return null;
        }
        if (operation.equals("receive") && listeners.containsKey(name))
            return receive(listeners.get(name).session(), listeners.get(name).consumer(), json);

        Connection connection = factory.createConnection();
        try {
            Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
            connection.start();
            Destination destination =
                    name.equals("temporary") ? session.createTemporaryQueue() : find(session, name);
            if (operation.equals("unsubscribe")) {
                session.unsubscribe(name.split(":")[1]);
                return null;
            }
            if (operation.equals("listen")) {
                listeners.put(
                        name,
                        new Listener(
                                connection,
                                session,
                                destination,
                                consumer(session, destination, name)));
                connection = null;
                return null;
            }
            return switch (operation) {
                case "send" -> send(session, session.createProducer(destination), json);
                case "receive" -> receive(session, consumer(session, destination, name), json);
                case "fail" -> fail(session, consumer(session, destination, name), json);
                case "produce" -> produce(session, session.createProducer(destination), json);
                case "drain" -> drain(session, consumer(session, destination, name), json);
                case "depth" -> depth(session, (Queue) destination);
                default -> throw new IllegalArgumentException(operation);
            };
        } finally {
            if (connection != null) connection.close();
        }
    }

    private static MessageConsumer consumer(Session session, Destination destination, String name)
            throws JMSException {
        return name.startsWith("durable:")
                ? session.createDurableSubscriber((Topic) destination, name.split(":")[1])
                : session.createConsumer(destination);
    }

    /** As an administrator of Liberty's bus would, so that delayed messages go too. */
    private static JsonElement purge(String queue) {
        try {
            ManagementFactory.getPlatformMBeanServer()
                    .invoke(
                            new ObjectName(
                                    "WebSphere:feature=wasJmsServer,type=Queue,name=" + queue),
                            "deleteAllQueuedMessages",
                            new Object[] {false},
                            new String[] {Boolean.class.getName()});
            return null;
        } catch (JMException failure) {
            throw new IllegalStateException(failure);
        }
    }

    private Destination find(Session session, String name) throws JMSException {
        if (listeners.containsKey(name)) return listeners.get(name).destination();
        String[] parts = name.split(":", 2);
        return switch (parts[0]) {
            case "queue" -> session.createQueue(parts[1]);
            case "topic" -> session.createTopic(parts[1]);
            case "durable" -> session.createTopic(parts[1].split(":", 2)[1]);
            case "reply" -> replyTo.get(parts[1]);
            default -> throw new IllegalArgumentException(name);
        };
    }

    private JsonElement send(Session session, MessageProducer producer, JsonObject request)
            throws JMSException {
        JsonArray ids = new JsonArray();
        for (JsonElement item : request.getAsJsonArray("messages")) {
            JsonObject json = item.getAsJsonObject();
            Message message = JsonMessages.build(session, json);
            if (json.has("reply_to"))
                message.setJMSReplyTo(find(session, json.get("reply_to").getAsString()));
            producer.setDeliveryDelay(json.has("delay") ? json.get("delay").getAsLong() : 0);
            boolean persistent = !json.has("persistent") || json.get("persistent").getAsBoolean();
            producer.send(
                    message,
                    persistent ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT,
                    json.has("priority") ? json.get("priority").getAsInt() : 4,
                    json.has("ttl") ? json.get("ttl").getAsLong() : 0);
            ids.add(message.getJMSMessageID());
        }
        session.commit();
        return ids;
    }

    private static Message next(MessageConsumer consumer, JsonObject request) throws JMSException {
        long wait = request.get("wait_ms").getAsLong();
        return wait == 0 ? consumer.receiveNoWait() : consumer.receive(wait);
    }

    private JsonElement receive(Session session, MessageConsumer consumer, JsonObject request)
            throws JMSException {
        JsonArray received = new JsonArray();
        Message message;
        while (received.size() < request.get("count").getAsInt()
                && (message = next(consumer, request)) != null) {
            if (message.getJMSReplyTo() != null)
                replyTo.put(message.getJMSMessageID(), message.getJMSReplyTo());
            received.add(JsonMessages.describe(message));
        }
        session.commit();
        return received;
    }

    /** Rolls back until the message stays away or `count` is reached; gives the attempts. */
    private static JsonElement fail(Session session, MessageConsumer consumer, JsonObject request)
            throws JMSException {
        int attempts = 0;
        for (;
                attempts < request.get("count").getAsInt() && next(consumer, request) != null;
                attempts++) session.rollback();
        return new JsonPrimitive(attempts);
    }

    /** Sends numbered persistent messages, a batch to a transaction. */
    private static JsonElement produce(
            Session session, MessageProducer producer, JsonObject request) throws JMSException {
        int first = request.get("first").getAsInt();
        int count = request.get("count").getAsInt();
        int batch = request.get("batch").getAsInt();
        int[] priorities = new int[request.getAsJsonArray("priorities").size()];
        for (int i = 0; i < priorities.length; i++)
            priorities[i] = request.getAsJsonArray("priorities").get(i).getAsInt();
        byte[] body = new byte[request.get("size").getAsInt()];
        for (int i = 0; i < count; i++) {
            BytesMessage message = session.createBytesMessage();
            message.writeBytes(body);
            message.setIntProperty("number", first + i);
            producer.send(
                    message,
                    DeliveryMode.PERSISTENT,
                    priorities[(first + i) % priorities.length],
                    0);
            if ((i + 1) % batch == 0) session.commit();
        }
        session.commit();
        return null;
    }

    /** Consumes and reads numbered messages, a batch to a transaction; gives their numbers. */
    private static JsonElement drain(Session session, MessageConsumer consumer, JsonObject request)
            throws JMSException {
        JsonArray numbers = new JsonArray();
        BytesMessage message;
        while (numbers.size() < request.get("count").getAsInt()
                && (message = (BytesMessage) next(consumer, request)) != null) {
            message.readBytes(new byte[(int) message.getBodyLength()]);
            numbers.add(message.getLongProperty("number"));
            if (numbers.size() % RECEIVE_BATCH == 0) session.commit();
        }
        session.commit();
        return numbers;
    }

    private static JsonElement depth(Session session, Queue queue) throws JMSException {
        Enumeration<?> messages = session.createBrowser(queue).getEnumeration();
        return new JsonPrimitive(Collections.list(messages).size());
    }
}
