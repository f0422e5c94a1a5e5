package busbridge.client;

import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.QueueSession;
import javax.jms.TopicSession;
import javax.jms.XAConnection;
import javax.jms.XAJMSContext;
import javax.jms.XAQueueConnection;
import javax.jms.XAQueueConnectionFactory;
import javax.jms.XAQueueSession;
import javax.jms.XASession;
import javax.jms.XATopicConnection;
import javax.jms.XATopicConnectionFactory;
import javax.jms.XATopicSession;

/** Qpid JMS's connection factory, with all its options, and with XA. */
public class BusbridgeConnectionFactory extends JmsConnectionFactory
        implements XAQueueConnectionFactory, XATopicConnectionFactory, Cloneable {
    private static final long serialVersionUID = 1;

    public BusbridgeConnectionFactory() {}

    public BusbridgeConnectionFactory(String url) {
        super(url);
    }

    public BusbridgeConnectionFactory(String user, String password, String url) {
        super(user, password, url);
    }

    private JmsConnectionFactory copy() {
        try {
            return (JmsConnectionFactory) clone();
        } catch (CloneNotSupportedException impossible) {
            throw new AssertionError(impossible);
        }
    }

    private Connection connect(String user, String password) throws JMSException {
        JmsConnectionFactory factory = copy();
        factory.setRemoteURI(Urls.withSharedThreads(getRemoteURI()));
        return factory.createConnection(user, password);
    }

    private Coordinator coordinator(Connection connection, String user, String password) {
        // Its own connections must not claim the application's client id.
        JmsConnectionFactory anonymous = copy();
        anonymous.setClientID(null);
        return new Coordinator(connection, () -> anonymous.createConnection(user, password));
    }

    @Override
    public XAConnection createXAConnection(String user, String password) throws JMSException {
        Connection connection = connect(user, password);
        Coordinator coordinator = coordinator(connection, user, password);
        return (XAConnection)
                Proxies.create(
                        (proxy, method, arguments) ->
                                XASession.class.isAssignableFrom(method.getReturnType())
                                        ? Proxies.create(
                                                new SessionHandle(new BranchSession(coordinator)),
                                                XAQueueSession.class,
                                                XATopicSession.class,
                                                QueueSession.class,
                                                TopicSession.class)
                                        : Proxies.forward(
                                                connection,
                                                Proxies.twin(connection.getClass(), method),
                                                arguments),
                        XAQueueConnection.class,
                        XATopicConnection.class);
    }

    @Override
    public XAJMSContext createXAContext(String user, String password) {
        try {
            Connection connection = connect(user, password);
            try {
                BranchSession session = new BranchSession(coordinator(connection, user, password));
                return (XAJMSContext)
                        Proxies.create(
                                new ContextHandle(connection, new SessionHandle(session)),
                                XAJMSContext.class);
            } catch (JMSException failure) {
                connection.close();
                throw failure;
            }
        } catch (JMSException failure) {
            throw JmsExceptionSupport.createRuntimeException(failure);
        }
    }

    @Override
    public XAConnection createXAConnection() throws JMSException {
        return createXAConnection(getUsername(), getPassword());
    }

    @Override
    public XAJMSContext createXAContext() {
        return createXAContext(getUsername(), getPassword());
    }

    @Override
    public XAQueueConnection createXAQueueConnection() throws JMSException {
        return (XAQueueConnection) createXAConnection();
    }

    @Override
    public XAQueueConnection createXAQueueConnection(String user, String password)
            throws JMSException {
        return (XAQueueConnection) createXAConnection(user, password);
    }

    @Override
    public XATopicConnection createXATopicConnection() throws JMSException {
        return (XATopicConnection) createXAConnection();
    }

    @Override
    public XATopicConnection createXATopicConnection(String user, String password)
            throws JMSException {
        return (XATopicConnection) createXAConnection(user, password);
    }
}
