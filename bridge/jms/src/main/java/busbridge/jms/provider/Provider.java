package busbridge.jms.provider;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.jms.settings.Log;
import busbridge.jms.settings.Settings;

import java.io.IOException;
import java.util.logging.Level;

import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.Destination;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/**
 * The JMS provider, and the mapping between addresses and its destinations. Only names from the
 * settings reach JNDI: a name from a message could make it load code.
 */
public final class Provider {
    private static final String DEFAULT_SPACE = "Default.Topic.Space", LIBERTY_BUS = "defaultBus";
    public final Queue stateQueue, replyQueue, exceptionQueue;
    private final Settings settings;
    private final ConnectionFactory factory;
    private final boolean isIntegrationBus;

    public Provider(Settings settings) throws NamingException, JMSException {
        this.settings = settings;
        Context context = new InitialContext(settings.jndi);
        try {
            factory = lookUp(context, settings.connectionFactory, ConnectionFactory.class);
            stateQueue = lookUp(context, settings.stateQueue, Queue.class);
            replyQueue = lookUp(context, settings.replyQueue, Queue.class);
            exceptionQueue = lookUp(context, settings.exceptionQueue, Queue.class);
        } finally {
            context.close();
        }
        if (same(stateQueue, replyQueue)
                || same(stateQueue, exceptionQueue)
                || same(replyQueue, exceptionQueue)) {
            throw new NamingException("the state, reply and exception queues must all differ");
        }
        isIntegrationBus = stateQueue.getClass().getName().startsWith("com.ibm.ws.sib.");
    }

    /** Each session needs its own connection: an application server allows no more. */
    public Connection connect() throws JMSException {
        if (settings.providerUser == null) {
            return factory.createConnection();
        }
        try {
            return factory.createConnection(
                    settings.providerUser, Settings.password(settings.providerPasswordFile));
        } catch (IOException failure) {
            throw new JMSException("cannot read provider_password_file: " + failure);
        }
    }

    /** Rolls back whatever is open. Null is allowed. */
    public static void close(Connection connection) {
        try {
            if (connection != null) {
                connection.close();
            }
        } catch (JMSException | RuntimeException failure) {
            Log.CONNECTOR.log(Level.FINE, "cannot close a connection to the provider", failure);
        }
    }

    public boolean isOwnBus(String bus) {
        return settings.foreignBus.equals(bus);
    }

    public Destination destination(Session session, Address address) throws JMSException {
        Address local = isOwnBus(address.bus) ? address.withBus(null) : address;
        boolean otherSpace = local.topicSpace != null && !local.topicSpace.equals(DEFAULT_SPACE);
        if (!isIntegrationBus && (local.bus != null || otherSpace)) {
            throw new InvalidDestinationException(
                    "this provider has no other buses or topic spaces");
        }
        String name = isIntegrationBus ? local.toString() : local.name;
        Destination found;
        try {
            found = local.isTopic ? session.createTopic(name) : session.createQueue(name);
        } catch (javax.jms.IllegalStateException closed) {
            throw closed;
        } catch (JMSException failure) { // Artemis has no more exact class for an unknown name.
            throw new InvalidDestinationException(Failures.describe(failure));
        }
        if (!local.isTopic && same((Queue) found, stateQueue)) {
            throw new InvalidDestinationException("that is the connector's state queue");
        }
        return found;
    }

    /** The address by which the bridge reaches `destination`. */
    public Address address(Destination destination) throws JMSException {
        // Only its URI tells the bus and the topic space.
        Address uri = Address.parse(isIntegrationBus ? destination.toString() : "", false);
        String bus = uri.bus == null || uri.bus.equals(LIBERTY_BUS) ? settings.foreignBus : uri.bus;
        if (destination instanceof Queue) {
            return new Address(false, ((Queue) destination).getQueueName(), bus, null);
        }
        String topic = ((Topic) destination).getTopicName();
        return new Address(true, topic == null ? "" : topic, bus, uri.topicSpace);
    }

    private static boolean same(Queue one, Queue other) throws JMSException {
        return one.getQueueName().equals(other.getQueueName());
    }

    private static <T> T lookUp(Context context, String name, Class<T> type)
            throws NamingException {
        Object found;
        try {
            found = context.lookup(name);
        } catch (NamingException failure) {
            NamingException named = new NamingException("cannot look up '" + name + "' in JNDI");
            named.setRootCause(failure);
            throw named;
        }
        if (!type.isInstance(found)) {
            throw new NamingException("'" + name + "' in JNDI is not a " + type.getName());
        }
        return type.cast(found);
    }
}
