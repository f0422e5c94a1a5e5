package busbridge.client;

import org.apache.qpid.jms.JmsConsumer;
import org.apache.qpid.jms.JmsMessageConsumer;
import org.apache.qpid.jms.JmsMessageProducer;
import org.apache.qpid.jms.JmsProducer;
import org.apache.qpid.jms.JmsSession;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;

import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.IllegalStateException;
import javax.jms.JMSConsumer;
import javax.jms.Session;
import javax.jms.XASession;

/** A JMSContext or XAJMSContext made of a connection, which it closes, and one session. */
public final class ContextHandle implements InvocationHandler {
    private final Connection connection;
    private final SessionHandle session;
    private JmsMessageProducer producer;
    private boolean autoStart = true;

    public ContextHandle(Connection connection, SessionHandle session) {
        this.connection = connection;
        this.session = session;
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Exception {
        JmsSession qpid = (JmsSession) session.branches.session();
        if (method.getReturnType() == JMSConsumer.class) {
            Object consumer = session.open(Proxies.twin(Session.class, method), arguments);
            if (autoStart) {
                connection.start();
            }
            return session.wrap(new JmsConsumer(qpid, (JmsMessageConsumer) consumer), consumer);
        }
        switch (method.getName()) {
            case "createProducer":
                if (producer == null || session.isClosed()) {
                    Method create = Session.class.getMethod("createProducer", Destination.class);
                    producer = (JmsMessageProducer) session.open(create, new Object[] {null});
                }
                return session.wrap(new JmsProducer(qpid, producer), producer);
            case "createContext":
                throw new IllegalStateException("make further contexts with the factory");
            case "getContext":
                return proxy;
            case "getSessionMode":
                return session.acknowledgeMode();
            case "acknowledge":
                return null;
            case "getAutoStart":
                return autoStart;
            case "setAutoStart":
                autoStart = (Boolean) arguments[0];
                return null;
            case "close":
                try (connection) {
                    session.close();
                }
                return null;
            case "start":
            case "stop":
            case "getClientID":
            case "setClientID":
            case "getMetaData":
            case "getExceptionListener":
            case "setExceptionListener":
                return Proxies.forward(
                        connection, Proxies.twin(Connection.class, method), arguments);
            default:
                return session.invoke(proxy, Proxies.twin(XASession.class, method), arguments);
        }
    }
}
