package busbridge.client;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.stream.Stream;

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
import javax.jms.TopicPublisher;
import javax.jms.TopicSubscriber;

/**
 * A producer, consumer or browser of a SessionHandle, whose work goes into that one's transactions.
 */
final class ChildHandle implements InvocationHandler {
    private static final Class<?>[] TYPES = {
        MessageProducer.class,
        QueueSender.class,
        TopicPublisher.class,
        JMSProducer.class,
        MessageConsumer.class,
        QueueReceiver.class,
        TopicSubscriber.class,
        JMSConsumer.class,
        QueueBrowser.class
    };

    private final SessionHandle session;
    private final Callable<Object> reopen;

    private final Map<Method, Object[]> settings = new HashMap<>();
    private BranchSession openedOn;
    private Object target;
    private MessageListener listener;
    private boolean closed;

    private ChildHandle(SessionHandle session, Callable<Object> reopen) {
        this.session = session;
        this.reopen = reopen;
    }

    /** `child` is Qpid's producer or consumer, and `reopen` makes it again; that may be null. */
    static Object wrap(SessionHandle session, Object child, Callable<Object> reopen)
            throws JMSException {
        ChildHandle handle = new ChildHandle(session, reopen);
        handle.adopt(child);
        return Proxies.create(
                handle,
                Stream.of(TYPES)
                        .filter(type -> type.isInstance(handle.target))
                        .toArray(Class<?>[]::new));
    }

    private void adopt(Object opened) throws JMSException {
        openedOn = session.branches();
        target = opened;
    }

    private void followSession() throws Exception {
        session.checkOpen();
        if (closed || reopen == null || session.branches() == openedOn) {
            return;
        }
        session.forget(target);
        adopt(reopen.call());
        for (Map.Entry<Method, Object[]> setting : settings.entrySet()) {
            Proxies.forward(target, setting.getKey(), setting.getValue());
        }
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Exception {
        String name = method.getName();
        Callable<Object> call = () -> Proxies.forward(target, method, arguments);
        if (name.equals("close")) {
            closed = true;
            session.close((AutoCloseable) target);
            return null;
        }
        followSession();
        Object result;
        if (name.equals("send") || name.equals("publish") || name.startsWith("receive")) {
            session.enlist();
            result =
                    name.startsWith("receive")
                            ? openedOn.receive(call, session.commitsAlone())
                            : openedOn.send(call, session.commitsAlone());
        } else if (name.equals("setMessageListener")) {
            session.checkListenersAllowed();
            openedOn.beforeListener();
            listener = (MessageListener) arguments[0];
            result = Proxies.forward(target, method, new Object[] {listen(listener)});
        } else if (name.equals("getMessageListener")) {
            result = listener;
        } else {
            result = call.call();
            if (reopen != null && name.startsWith("set")) {
                settings.put(method, arguments);
            }
        }
        return result == target && method.getReturnType().isInstance(proxy) ? proxy : result;
    }

    /** A message that the listener does not take into a branch is acknowledged when it returns. */
    private MessageListener listen(MessageListener receiver) {
        if (receiver == null) {
            return null;
        }
        return message -> {
            try {
                openedOn.afterWork(false);
                boolean returned = false;
                try {
                    receiver.onMessage(message);
                    returned = true;
                } finally {
                    if (!openedOn.inTransaction()) {
                        openedOn.endLocal(returned);
                    }
                }
            } catch (JMSException failure) {
                throw new JMSRuntimeException(
                        failure.getMessage(), failure.getErrorCode(), failure);
            }
        };
    }
}
