package busbridge.client;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

import javax.jms.IllegalStateException;
import javax.jms.JMSConsumer;
import javax.jms.JMSException;
import javax.jms.JMSProducer;
import javax.jms.JMSRuntimeException;
import javax.jms.MessageConsumer;
import javax.jms.MessageListener;
import javax.jms.MessageProducer;
import javax.jms.QueueBrowser;
import javax.jms.QueueReceiver;
import javax.jms.QueueSender;
import javax.jms.Session;
import javax.jms.TopicPublisher;
import javax.jms.TopicSubscriber;
import javax.jms.TransactionInProgressException;

/**
 * An application's view of a BranchSession, and of its producers and consumers. As it stands it is
 * an XASession; the resource adapter changes the protected methods.
 */
public class SessionHandle implements InvocationHandler {
    private static final Class<?>[] CHILD_TYPES = {
        MessageProducer.class, QueueSender.class, TopicPublisher.class, JMSProducer.class,
        MessageConsumer.class, QueueReceiver.class, TopicSubscriber.class, JMSConsumer.class
    };

    protected final BranchSession branches;
    private final Set<AutoCloseable> children = ConcurrentHashMap.newKeySet();
    private volatile boolean closed;

    public SessionHandle(BranchSession branches) {
        this.branches = branches;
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
        return Proxies.forward(branches.session(), method, arguments);
    }

    /** Whether this consumer's messages are acknowledged outside the BranchSession. */
    protected boolean acknowledgesItself(Object consumer) {
        return false;
    }

    /** After its producers and consumers are closed. */
    protected void release() throws JMSException {
        branches.close();
    }

    public final boolean isClosed() {
        return closed;
    }

    private void checkOpen() throws JMSException {
        if (closed) {
            throw new IllegalStateException("the session is closed");
        }
    }

    public final void close() throws JMSException {
        if (closed) {
            return;
        }
        closed = true;
        for (AutoCloseable child : children) {
            try {
                child.close();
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
                return branches;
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
                return result instanceof MessageProducer
                                || result instanceof MessageConsumer && !acknowledgesItself(result)
                        ? wrap(result, result)
                        : result;
        }
    }

    /** Like `call`, but what it makes is closed with this handle. */
    final Object open(Method method, Object[] arguments) throws Exception {
        checkOpen();
        Object result = call(method, arguments);
        if (result instanceof MessageProducer
                || result instanceof MessageConsumer
                || result instanceof QueueBrowser) {
            children.add((AutoCloseable) result);
        }
        return result;
    }

    /** Puts the work of a producer or consumer into transactions. `child` is what `open` gave. */
    final Object wrap(Object target, Object child) {
        MessageListener[] listener = {null};
        InvocationHandler handler =
                (proxy, method, arguments) -> {
                    String name = method.getName();
                    Object result;
                    if (name.equals("send") || name.equals("publish")) {
                        checkOpen();
                        enlist();
                        result =
                                branches.send(
                                        () -> Proxies.forward(target, method, arguments),
                                        commitsAlone());
                    } else if (name.startsWith("receive")) {
                        checkOpen();
                        enlist();
                        result =
                                branches.receive(
                                        () -> Proxies.forward(target, method, arguments),
                                        commitsAlone());
                    } else if (name.equals("setMessageListener")) {
                        checkListenersAllowed();
                        listener[0] = (MessageListener) arguments[0];
                        result =
                                Proxies.forward(target, method, new Object[] {listen(listener[0])});
                    } else if (name.equals("getMessageListener")) {
                        result = listener[0];
                    } else {
                        result = Proxies.forward(target, method, arguments);
                    }
                    if (name.equals("close")) {
                        children.remove(child);
                    }
                    return result == target ? proxy : result;
                };
        return Proxies.create(
                handler,
                Stream.of(CHILD_TYPES)
                        .filter(type -> type.isInstance(target))
                        .toArray(Class<?>[]::new));
    }

    /** A message that the listener does not take into a branch is acknowledged when it returns. */
    private MessageListener listen(MessageListener listener) {
        if (listener == null) {
            return null;
        }
        return message -> {
            try {
                branches.afterWork(false);
                boolean returned = false;
                try {
                    listener.onMessage(message);
                    returned = true;
                } finally {
                    if (!branches.inTransaction()) {
                        branches.endLocal(returned);
                    }
                }
            } catch (JMSException failure) {
                throw new JMSRuntimeException(
                        failure.getMessage(), failure.getErrorCode(), failure);
            }
        };
    }
}
