package busbridge.adapter;

import busbridge.client.Coordinator;
import busbridge.client.Urls;

import org.apache.qpid.jms.JmsConnectionExtensions;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.policy.JmsDefaultPrefetchPolicy;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.UUID;

import javax.jms.Connection;
import javax.jms.JMSException;

/** Where to connect, and as whom. All but the URL may be null. */
final class Account implements Coordinator.Connector {
    static final Account DEFAULT = new Account("amqp://localhost:5672", null, null, null);

    final String url, user, password, clientId;

    Account(String url, String user, String password, String clientId) {
        this.url = url;
        this.user = user;
        this.password = password;
        this.clientId = clientId;
    }

    Account as(String otherUser, String otherPassword) {
        return otherUser == null ? this : new Account(url, otherUser, otherPassword, clientId);
    }

    private JmsConnectionFactory factory() throws JMSException {
        JmsConnectionFactory factory = new JmsConnectionFactory();
        // A prefetched message would wait for a busy consumer while others are idle.
        JmsDefaultPrefetchPolicy prefetch = (JmsDefaultPrefetchPolicy) factory.getPrefetchPolicy();
        prefetch.setQueuePrefetch(0);
        prefetch.setTopicPrefetch(0);
        prefetch.setDurableTopicPrefetch(0);
        try {
            // A server's threads must not wait for a bridge that is down, and its transactions must
            // fail with their connection.
            factory.setRemoteURI(Urls.withSharedThreads(Urls.withoutReconnection(url.strip())));
        } catch (IllegalArgumentException invalid) {
            // Its text may quote the URL, and so a key store's password.
            throw new JMSException("the url is not one that Qpid JMS takes");
        }
        String shared = clientId != null ? clientId : factory.getClientID();
        if (shared != null) {
            factory.setClientID(shared + "-" + UUID.randomUUID());
            factory.setExtension(
                    JmsConnectionExtensions.AMQP_OPEN_PROPERTIES.toString(),
                    (connection, uri) -> Map.of("busbridge:shared-client-id", shared));
        }
        return factory;
    }

    /** Gives a started connection. */
    @Override
    public Connection connect() throws JMSException {
        // Qpid's threads must not keep an application's class loader.
        Thread thread = Thread.currentThread();
        ClassLoader callers = thread.getContextClassLoader();
        thread.setContextClassLoader(Account.class.getClassLoader());
        Connection connection = null;
        try {
            JmsConnectionFactory factory = factory();
            connection =
                    user != null
                            ? factory.createConnection(user, password)
                            : factory.createConnection();
            connection.start();
            return connection;
        } catch (JMSException failure) {
            if (connection != null) {
                connection.close();
            }
            throw failure;
        } finally {
            thread.setContextClassLoader(callers);
        }
    }

    private List<String> values() {
        return Arrays.asList(url, user, password, clientId);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Account && ((Account) other).values().equals(values());
    }

    @Override
    public int hashCode() {
        return values().hashCode();
    }
}
