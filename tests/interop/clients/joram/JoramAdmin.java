import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.jndi.JmsInitialContextFactory;
import org.objectweb.jtests.jms.admin.Admin;

import java.util.Hashtable;

import javax.jms.JMSConsumer;
import javax.jms.JMSContext;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/** Gives Joram its objects through Qpid JMS's JNDI. The bridge already has the queue. */
public final class JoramAdmin implements Admin {
    private final Hashtable<String, String> environment = new Hashtable<>();

    @Override
    public String getName() {
        return "busbridge";
    }

    @Override
    public Context createContext() throws NamingException {
        environment.put(Context.INITIAL_CONTEXT_FACTORY, JmsInitialContextFactory.class.getName());
        return new InitialContext(environment);
    }

    @Override
    public void createConnectionFactory(String name) {
        environment.put("connectionfactory." + name, System.getProperty("url"));
    }

    @Override
    public void createQueueConnectionFactory(String name) {
        createConnectionFactory(name);
    }

    @Override
    public void createTopicConnectionFactory(String name) {
        createConnectionFactory(name);
    }

    @Override
    public void createQueue(String name) {
        environment.put("queue." + name, "Joram");
    }

    @Override
    public void createTopic(String name) {
        environment.put("topic." + name, name);
    }

    /** Joram leaves messages behind, and expects the next test to find none. */
    @Override
    public void deleteQueue(String name) {
        var factory = new JmsConnectionFactory(System.getProperty("url"));
        try (JMSContext context = factory.createContext()) {
            JMSConsumer consumer = context.createConsumer(context.createQueue("Joram"));
            while (consumer.receiveNoWait() != null) {}
        }
    }

    @Override
    public void deleteTopic(String name) {}

    @Override
    public void deleteConnectionFactory(String name) {}

    @Override
    public void deleteQueueConnectionFactory(String name) {}

    @Override
    public void deleteTopicConnectionFactory(String name) {}

    @Override
    public void startServer() {}

    @Override
    public void stopServer() {}

    @Override
    public void start() {}

    @Override
    public void stop() {}
}
