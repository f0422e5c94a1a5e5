package busbridge.client;

import org.apache.qpid.jms.JmsConsumer;
import org.apache.qpid.jms.JmsMessageConsumer;
import org.apache.qpid.jms.JmsMessageProducer;
import org.apache.qpid.jms.JmsProducer;
import org.apache.qpid.jms.JmsSession;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;

import javax.jms.Connection;
import javax.jms.IllegalStateException;
import javax.jms.JMSConsumer;
import javax.jms.Session;
import javax.jms.XASession;

/** A JMSContext or XAJMSContext made of a connection, which it closes, and one session. */
public final class ContextHandle implements InvocationHandler {
    private final Connection connection;
    private final SessionHandle session;
    private boolean autoStart = true;

    public ContextHandle(Connection connection, SessionHandle session) {
        this.connection = connection;
        this.session = session;
    }

    private Object createConsumer(Method create, Object[] arguments) throws Exception {
        session.checkOpen();
        Object consumer = session.call(create, arguments);
        if (autoStart) {
            connection.start();
        }
        JmsSession qpid = (JmsSession) session.branches().session();
        return ChildHandle.wrap(
                session, session.own(new JmsConsumer(qpid, (JmsMessageConsumer) consumer)), null);
    }

    private Object createProducer() throws Exception {
        session.checkOpen();
        BranchSession branches = session.branches();
        JmsProducer producer =
                new JmsProducer(
                        (JmsSession) branches.session(),
                        (JmsMessageProducer) branches.anonymousProducer());
        return ChildHandle.wrap(session, producer, null);
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Exception {
        if (method.getReturnType() == JMSConsumer.class) {
            return createConsumer(Proxies.twin(Session.class, method), arguments);
        }
        switch (method.getName()) {
            case "createProducer":
                return createProducer();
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
