import com.ibm.mq.constants.CMQC;
import com.ibm.mq.jmqi.JmqiDefaultPropertyHandler;
import com.ibm.mq.jmqi.JmqiDefaultThreadPoolFactory;
import com.ibm.mq.jmqi.JmqiException;
import com.ibm.mq.jmqi.JmqiFactory;
import com.ibm.mq.jms.MQDestination;
import com.ibm.mq.jms.MQQueue;
import com.ibm.mq.jms.MQTopic;
import com.ibm.msg.client.wmq.common.internal.Reason;

import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Hashtable;

import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.TextMessage;
import javax.jms.Topic;
import javax.naming.Context;
import javax.naming.spi.InitialContextFactory;

/**
 * Stands in for a queue manager. Destinations and exceptions are those of IBM's client, and the
 * messages are kept by an AMQP broker. A queue is full while the file NAME.full exists. SMALL takes
 * texts of 100 characters, and the others of 10,000. Each message notes how its queue was opened.
 */
public final class MqFacade implements InitialContextFactory {
    @Override
    public Context getInitialContext(Hashtable<?, ?> environment) {
        Object factory =
                wrap(
                        ConnectionFactory.class,
                        new JmsConnectionFactory((String) environment.get("broker")),
                        null);
        return (Context)
                proxy(
                        Context.class,
                        (self, method, arguments) -> {
                            if (arguments == null) return null;
                            String queue = (String) environment.get(arguments[0]);
                            return queue == null ? factory : new MQQueue(queue);
                        });
    }

    private static Object proxy(Class<?> type, InvocationHandler handler) {
        return Proxy.newProxyInstance(
                MqFacade.class.getClassLoader(), new Class<?>[] {type}, handler);
    }

    private static Object wrap(Class<?> type, Object real, MQDestination opened) {
        return proxy(type, (self, method, arguments) -> call(real, opened, method, arguments));
    }

    private static Object call(Object real, MQDestination opened, Method method, Object[] arguments)
            throws Throwable {
        String name = method.getName();
        if (name.equals("createQueue")) return new MQQueue((String) arguments[0]);
        if (name.equals("createTopic")) return new MQTopic((String) arguments[0]);
        if (name.equals("send") && opened instanceof MQQueue queue)
            put(queue, (Message) arguments[0]);
        if (name.equals("getJMSDestination")
                && ((Message) real).getJMSDestination() instanceof Topic topic)
            return new MQTopic(topic.getTopicName());

        MQDestination destination =
                arguments != null && arguments[0] instanceof MQDestination first ? first : null;
        if (destination instanceof MQQueue queue)
            arguments[0] = new JmsQueue(queue.getBaseQueueName());
        if (destination instanceof MQTopic topic)
            arguments[0] = new JmsTopic(topic.getBaseTopicName());
        Object result;
        try {
            result = method.invoke(real, arguments);
        } catch (InvocationTargetException failure) {
            throw failure.getCause();
        }
        if (result instanceof TextMessage && opened instanceof MQTopic)
            return wrap(TextMessage.class, result, null);
        boolean wrapped =
                result instanceof Connection
                        || result instanceof Session
                        || result instanceof MessageConsumer
                        || name.equals("createProducer");
        return wrapped ? wrap(method.getReturnType(), result, destination) : result;
    }

    private static void put(MQQueue queue, Message message) throws JMSException, JmqiException {
        String name = queue.getBaseQueueName();
        int length = message instanceof TextMessage text ? text.getText().length() : 0;
        if (Files.exists(Path.of(name + ".full"))) throw failure(CMQC.MQRC_Q_FULL);
        if (length > 10_000) throw failure(CMQC.MQRC_MSG_TOO_BIG_FOR_Q_MGR);
        if (length > 100 && name.equals("SMALL")) throw failure(CMQC.MQRC_MSG_TOO_BIG_FOR_Q);
        message.setStringProperty(
                "opened",
                queue.getBaseQueueManagerName()
                        + " "
                        + queue.getTargetClient()
                        + " "
                        + queue.getCCSID());
    }

    private static JMSException failure(int reason) throws JmqiException {
        return Reason.createException(
                "JMSWMQ2007",
                reason,
                CMQC.MQCC_FAILED,
                JmqiFactory.getInstance(
                        new JmqiDefaultThreadPoolFactory(), new JmqiDefaultPropertyHandler()));
    }
}
