import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;

import jakarta.jms.*;

import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

abstract class JmsScenario extends Scenario {
    static final String NO_PREFETCH = "jms.prefetchPolicy.all=0";

    private final List<Connection> connections = new ArrayList<>();
    Queue queue;
    Topic topic;

    /** Acknowledges automatically, on a connection of its own. */
    Session session;

    @Override
    void prepare() throws Exception {
        queue = new JmsQueue(name);
        topic = new JmsTopic(name);
        session = connect().createSession();
    }

    static JmsConnectionFactory factory(String... options) throws IOException {
        return new JmsConnectionFactory(
                CaseRunner.ask("url")
                        + "?jms.requestTimeout="
                        + PATIENCE
                        + "&jms.sendTimeout="
                        + PATIENCE
                        + (options.length > 0 ? "&" : "")
                        + String.join("&", options));
    }

    Connection connect(String... options) throws IOException, JMSException {
        return connect(factory(options));
    }

    Connection connect(ConnectionFactory factory) throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        connection.start();
        return connection;
    }

    Connection connectAs(String clientId) throws IOException, JMSException {
        return connect("jms.clientID=" + clientId);
    }

    /** Kills the bridge and starts it again. Only failover connections survive. */
    void crash() throws Exception {
        CaseRunner.ask("crash");
        session = connect().createSession();
    }

    void send(Destination destination, String... texts) throws JMSException {
        send(session, destination, texts);
    }

    static void send(Session session, Destination destination, String... texts)
            throws JMSException {
        try (MessageProducer producer = session.createProducer(destination)) {
            for (String text : texts) {
                producer.send(session.createTextMessage(text));
            }
        }
    }

    void sendWith(Destination destination, String text, String property, Object value)
            throws JMSException {
        Message message = session.createTextMessage(text);
        message.setObjectProperty(property, value);
        try (MessageProducer producer = session.createProducer(destination)) {
            producer.send(message);
        }
    }

    static Message receive(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE);
        assertNotNull("no message arrived", message);
        return message;
    }

    /** Returns the last of them. */
    static Message expect(MessageConsumer consumer, String... texts) throws JMSException {
        Message message = null;
        for (String text : texts) {
            message = receive(consumer);
            assertEquals(text, message.getBody(String.class));
        }
        return message;
    }

    /** An empty receiveNoWait drains the link, so it is the bridge that says there is no more. */
    static void expectOnly(MessageConsumer consumer, String... texts) throws JMSException {
        expect(consumer, texts);
        assertNull(consumer.receiveNoWait());
    }

    /** Empties the queue. */
    void expectQueued(Queue from, String... texts) throws JMSException {
        try (MessageConsumer consumer = session.createConsumer(from)) {
            expectOnly(consumer, texts);
        }
    }

    static void assertDeliveryCount(int count, Message message) throws JMSException {
        assertEquals(count, message.getIntProperty("JMSXDeliveryCount"));
        assertEquals(count > 1, message.getJMSRedelivered());
    }

    @Override
    public void close() {
        for (Connection connection : connections) {
            try {
                connection.close();
            } catch (JMSException failure) {
                throw new java.lang.IllegalStateException(failure);
            }
        }
    }
}
