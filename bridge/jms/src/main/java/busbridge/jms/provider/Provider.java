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
import javax.jms.Message;
import javax.jms.Queue;
import javax.jms.Session;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/**
 * The JMS provider, and the mapping between addresses and its destinations. Only names from the
 * settings reach JNDI: a name from a message could make it load code.
 */
public final class Provider {
    static final String DEFAULT_SPACE = "Default.Topic.Space";
    public final Queue stateQueue, replyQueue, exceptionQueue;
    private final Settings settings;
    private final ConnectionFactory factory;
    private final Dialect dialect;
    private volatile String factoryClientId;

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
        dialect = Dialect.of(stateQueue);
        if (dialect.same(stateQueue, replyQueue)
                || dialect.same(stateQueue, exceptionQueue)
                || dialect.same(replyQueue, exceptionQueue)) {
            throw new NamingException("the state, reply and exception queues must all differ");
        }
    }

    /** Each session needs its own connection: an application server allows no more. */
    public Connection connect() throws JMSException {
        Connection connection = logIn();
        factoryClientId = connection.getClientID();
        return connection;
    }

    /**
     * Whether each subscription needs its own connection, to carry its client id. Valid after a
     * connect.
     */
    public boolean subscriptionsNeedConnections() {
        return factoryClientId == null && !(dialect instanceof IntegrationBus);
    }

    /** The client id for the connector's own subscription `name`. Valid after a connect. */
    public String clientIdFor(String name) {
        return factoryClientId != null ? factoryClientId : name;
    }

    /** For the subscriptions that are opened or deleted next. */
    public void useClientId(Connection connection, String clientId) throws JMSException {
        if (clientId.equals(connection.getClientID())) {
            return;
        }
        if (dialect instanceof IntegrationBus) {
            IntegrationBus.setClientId(connection, clientId);
            return;
        }
        try {
            connection.setClientID(clientId);
        } catch (javax.jms.IllegalStateException forbidden) {
            throw new JMSException(
                    "a topic pull needs a client id; set one on the connection factory: "
                            + Failures.describe(forbidden));
        }
    }

    private Connection logIn() throws JMSException {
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
        String name = dialect.name(local);
        Destination found;
        try {
            found = local.isTopic ? session.createTopic(name) : session.createQueue(name);
        } catch (javax.jms.IllegalStateException closed) {
            throw closed;
        } catch (JMSException failure) { // Artemis has no more exact class for an unknown name.
            throw new InvalidDestinationException(Failures.describe(failure));
        }
        if (!local.isTopic && dialect.same((Queue) found, stateQueue)) {
            throw new InvalidDestinationException("that is the connector's state queue");
        }
        return found;
    }

    /** The address by which the bridge reaches `destination`. */
    public Address address(Destination destination) throws JMSException {
        Address address = dialect.address(destination);
        // A traditional bus may have the name that the bridge's bus took over from it.
        boolean isHere = address.bus == null || address.bus.equals(settings.bus);
        return isHere ? address.withBus(settings.foreignBus) : address;
    }

    /** How many consumers a queue has. Only a messaging engine in this server can tell. */
    public int consumerCount(Connection connection, String queue)
            throws ReflectiveOperationException {
        return IntegrationBus.consumerCount(connection, queue);
    }

    /** For a request that returns to its queue: the requester awaits a reply to `id`. */
    public void keepRequestId(Message message, String id) throws JMSException {
        if (message.getJMSReplyTo() != null) {
            dialect.keepId(message, id);
        }
    }

    public <T> SenderOrder<T> senderOrder() {
        return new SenderOrder<>(dialect);
    }

    public Producers producers(Connection connection, String queue) {
        return Producers.of(connection, queue);
    }

    public static String topicSpace(Address address) {
        return address.topicSpace == null ? DEFAULT_SPACE : address.topicSpace;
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
