package busbridge.adapter;

import busbridge.client.ContextHandle;
import busbridge.client.Proxies;

import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

import java.io.Serializable;

import javax.jms.Connection;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.QueueConnection;
import javax.jms.QueueConnectionFactory;
import javax.jms.TopicConnection;
import javax.jms.TopicConnectionFactory;
import javax.naming.Reference;
import javax.resource.Referenceable;
import javax.resource.spi.ConnectionManager;

/** The connection factory that applications look up. */
public final class FactoryHandle
        implements QueueConnectionFactory, TopicConnectionFactory, Referenceable, Serializable {
    private static final long serialVersionUID = 1;

    private final ManagedFactory factory;
    private final ConnectionManager manager;
    private Reference reference;

    FactoryHandle(ManagedFactory factory, ConnectionManager manager) {
        this.factory = factory;
        this.manager = manager;
    }

    Account account() {
        return factory.account(null, (ConnectionRequest) null);
    }

    private ConnectionHandle open(String user, String password) throws JMSException {
        return new ConnectionHandle(
                Lease.allocate(factory, manager, user, password), factory.getClientID());
    }

    @Override
    public Connection createConnection(String user, String password) throws JMSException {
        return open(user, password).proxy();
    }

    @Override
    public JMSContext createContext(String user, String password, int mode) {
        try {
            ConnectionHandle connection = open(user, password);
            return (JMSContext)
                    Proxies.create(
                            new ContextHandle(connection.proxy(), connection.createSession(mode)),
                            JMSContext.class);
        } catch (JMSException failure) {
            throw JmsExceptionSupport.createRuntimeException(failure);
        }
    }

    @Override
    public Connection createConnection() throws JMSException {
        return createConnection(null, null);
    }

    @Override
    public JMSContext createContext() {
        return createContext(null, null);
    }

    @Override
    public JMSContext createContext(int mode) {
        return createContext(null, null, mode);
    }

    @Override
    public JMSContext createContext(String user, String password) {
        return createContext(user, password, JMSContext.AUTO_ACKNOWLEDGE);
    }

    @Override
    public QueueConnection createQueueConnection() throws JMSException {
        return (QueueConnection) createConnection();
    }

    @Override
    public QueueConnection createQueueConnection(String user, String password) throws JMSException {
        return (QueueConnection) createConnection(user, password);
    }

    @Override
    public TopicConnection createTopicConnection() throws JMSException {
        return (TopicConnection) createConnection();
    }

    @Override
    public TopicConnection createTopicConnection(String user, String password) throws JMSException {
        return (TopicConnection) createConnection(user, password);
    }

    @Override
    public Reference getReference() {
        return reference;
    }

    @Override
    public void setReference(Reference reference) {
        this.reference = reference;
    }
}
