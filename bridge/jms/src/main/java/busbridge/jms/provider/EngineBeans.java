package busbridge.jms.provider;

import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;

import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import javax.management.openmbean.CompositeData;

/** What the MBeans of a Liberty messaging engine in this server say. */
public final class EngineBeans {
    /** A durable subscription's name is CLIENT-ID##NAME. */
    public static final class Subscription {
        public final String topicSpace, name, selector;
        public final List<String> topics;
        public final long depth;

        Subscription(String topicSpace, CompositeData bean) {
            String[] all = (String[]) bean.get("topics");
            String text = (String) bean.get("selector");
            this.topicSpace = topicSpace;
            name = (String) bean.get("subscriberId");
            selector = text == null || text.isEmpty() ? null : text;
            topics = Arrays.asList(all == null ? new String[0] : all);
            depth = (Long) bean.get("depth");
        }
    }

    private final MBeanServer server = ManagementFactory.getPlatformMBeanServer();

    public boolean arePresent() throws JMException {
        return !beans("MessagingEngine").isEmpty();
    }

    public Set<ObjectName> queues() throws JMException {
        return beans("Queue");
    }

    public String name(ObjectName destination) throws JMException {
        return (String) server.getAttribute(destination, "Identifier");
    }

    /** Includes the messages that are delayed, or in a transaction. */
    public long depth(ObjectName queue) throws JMException {
        return (Long) server.getAttribute(queue, "Depth");
    }

    public long countInState(ObjectName queue, String state) throws JMException {
        long count = 0;
        for (Object message : list(queue, "listQueuedMessages")) {
            count += state.equals(((CompositeData) message).get("state")) ? 1 : 0;
        }
        return count;
    }

    public List<Subscription> subscriptions() throws JMException {
        List<Subscription> found = new ArrayList<>();
        for (ObjectName space : beans("Topic")) {
            for (Object bean : list(space, "listSubscriptions")) {
                found.add(new Subscription(name(space), (CompositeData) bean));
            }
        }
        return found;
    }

    public int preparedTransactions() throws JMException {
        int count = 0;
        for (ObjectName engine : beans("MessagingEngine")) {
            count += list(engine, "listPreparedTransactions").length;
        }
        return count;
    }

    private Object[] list(ObjectName bean, String operation) throws JMException {
        Object[] items = (Object[]) server.invoke(bean, operation, null, null);
        return items == null ? new Object[0] : items;
    }

    private Set<ObjectName> beans(String type) throws JMException {
        return server.queryNames(
                new ObjectName("WebSphere:feature=wasJmsServer,type=" + type + ",*"), null);
    }
}
