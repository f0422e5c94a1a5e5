package busbridge.client;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

import javax.jms.IllegalStateException;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.QueueBrowser;
import javax.jms.Session;
import javax.jms.TransactionInProgressException;

/**
 * An application's view of a BranchSession, and of its producers and consumers. As it stands it is
 * an XASession; the resource adapter changes the protected methods.
 */
public class SessionHandle implements InvocationHandler {
    private final BranchSession session;
    private final Map<AutoCloseable, BranchSession> children = new ConcurrentHashMap<>();
    private volatile boolean closed;

    public SessionHandle(BranchSession session) {
        this.session = session;
    }

    /** If this gives another one than before, producers and consumers are made again on that. */
    protected BranchSession branches() throws JMSException {
        return session;
    }

    /** Before each send and receive. */
    protected void enlist() throws JMSException {}

    /** Whether work outside a transaction is committed at once. */
    protected boolean commitsAlone() {
        return true;
    }

    protected int acknowledgeMode() throws JMSException {
        return Session.SESSION_TRANSACTED;
    }

    protected void endTransaction(boolean commit) throws JMSException {
        throw new TransactionInProgressException("an XA session ends through its XAResource");
    }

    protected void checkListenersAllowed() throws JMSException {}

    /** Any other method of Session, with Qpid's own result. */
    protected Object call(Method method, Object[] arguments) throws Exception {
        return Proxies.forward(branches().session(), method, arguments);
    }

    /** After its producers and consumers are closed. */
    protected void release() throws JMSException {
        session.close();
    }

    public final boolean isClosed() {
        return closed;
    }

    final void checkOpen() throws JMSException {
        if (closed) {
            throw new IllegalStateException("the session is closed");
        }
    }

    public final void close() throws JMSException {
        if (closed) {
            return;
        }
        closed = true;
        for (AutoCloseable child : children.keySet()) {
            try {
                close(child);
            } catch (Exception lost) {
                // It went with its connection.
            }
        }
        release();
    }

    @Override
    public final Object invoke(Object proxy, Method method, Object[] arguments) throws Exception {
        switch (method.getName()) {
            case "close":
                close();
                return null;
            case "getXAResource":
                return session;
            default:
                checkOpen();
        }
        switch (method.getName()) {
            case "getSession":
            case "getQueueSession":
            case "getTopicSession":
                return proxy;
            case "getTransacted":
                return acknowledgeMode() == Session.SESSION_TRANSACTED;
            case "getAcknowledgeMode":
                return acknowledgeMode();
            case "commit":
            case "rollback":
                endTransaction(method.getName().equals("commit"));
                return null;
            default:
                Object result = open(method, arguments);
                return isChild(result)
                        ? ChildHandle.wrap(this, result, () -> open(method, arguments))
                        : result;
        }
    }

    /** Has a producer, consumer or browser closed with this handle. */
    final <T extends AutoCloseable> T own(T child) throws JMSException {
        children.put(child, branches());
        return child;
    }

    private Object open(Method method, Object[] arguments) throws Exception {
        Object result = call(method, arguments);
        return isChild(result) ? own((AutoCloseable) result) : result;
    }

    private static boolean isChild(Object result) {
        return result instanceof MessageProducer
                || result instanceof MessageConsumer
                || result instanceof QueueBrowser;
    }

    final void close(AutoCloseable child) throws Exception {
        BranchSession openedOn = children.remove(child);
        child.close();
        if (openedOn != null && !(child instanceof MessageProducer)) {
            openedOn.consumerClosed();
        }
    }

    /** For one that went with its connection. */
    final void forget(Object child) {
        children.remove(child);
    }
}
