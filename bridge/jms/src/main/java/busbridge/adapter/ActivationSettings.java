package busbridge.adapter;

import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;

import java.util.Locale;
import java.util.Set;

import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;
import javax.naming.InitialContext;
import javax.naming.NamingException;
import javax.resource.spi.ActivationSpec;
import javax.resource.spi.InvalidPropertyException;
import javax.resource.spi.ResourceAdapter;

/** An activation specification, with the property names of Jakarta Messaging and of Liberty. */
public final class ActivationSettings extends ConnectionSettings implements ActivationSpec {
    private static final long serialVersionUID = 1;
    private static final int DEFAULT_CONCURRENCY = 5;
    private static final Set<String> DURABILITIES =
            Set.of("nondurable", "durable", "nondurableshared", "durableshared");

    private transient ResourceAdapter adapter;
    private String destination, destinationLookup, destinationType, connectionFactoryLookup;
    private String messageSelector, acknowledgeMode;
    private String subscriptionDurability, subscriptionName, clientId;
    private Integer maxConcurrency;

    private String durability() {
        return subscriptionDurability == null
                ? "nondurable"
                : subscriptionDurability.strip().toLowerCase(Locale.ROOT);
    }

    @Override
    public void validate() throws InvalidPropertyException {
        if (destination == null && destinationLookup == null) {
            throw new InvalidPropertyException("set destination or destinationLookup");
        }
        if (!DURABILITIES.contains(durability())) {
            throw new InvalidPropertyException(
                    "subscriptionDurability must be NonDurable, Durable, NonDurableShared or"
                            + " DurableShared");
        }
        if (concurrency() < 1) {
            throw new InvalidPropertyException("maxConcurrency must be 1 or more");
        }
    }

    int concurrency() {
        return maxConcurrency == null ? DEFAULT_CONCURRENCY : maxConcurrency;
    }

    String destinationName() {
        return destination != null ? destination : destinationLookup;
    }

    Account account(ResourceAdapter owner) throws JMSException {
        if (connectionFactoryLookup == null) {
            return account(Adapter.accountOf(owner), clientId);
        }
        Object factory = lookUp(connectionFactoryLookup);
        if (!(factory instanceof FactoryHandle)) {
            throw new JMSException(
                    "'" + connectionFactoryLookup + "' is no factory of this adapter");
        }
        return account(((FactoryHandle) factory).account(), clientId);
    }

    /** Null if there is no such name. */
    private static Object lookUp(String name) {
        try {
            // With a scheme, JNDI would ask that provider; a bus's addresses have schemes too.
            return name.contains("://") ? null : InitialContext.doLookup(name);
        } catch (NamingException absent) {
            return null;
        }
    }

    /** Null if `destination` is no JNDI name but an address, as Liberty makes of a reference. */
    Destination lookUpDestination() {
        Object found = lookUp(destinationName());
        return found instanceof Destination ? (Destination) found : null;
    }

    Destination addressedDestination() throws JMSException {
        String name = destinationName();
        if (destination == null) {
            throw new JMSException("JNDI has no queue or topic '" + name + "'");
        }
        boolean topic =
                destinationType == null
                        ? name.startsWith("topic://") || !durability().equals("nondurable")
                        : destinationType.strip().endsWith("Topic");
        return topic ? new JmsTopic(name) : new JmsQueue(name);
    }

    /** All consumers of one activation share a subscription; `privateName` names a private one. */
    MessageConsumer createConsumer(
            Session session, Account account, Destination source, String privateName)
            throws JMSException {
        if (source instanceof Queue) {
            return session.createConsumer(source, messageSelector);
        }
        Topic topic = (Topic) source;
        if (durability().equals("nondurable")) {
            return session.createSharedConsumer(topic, privateName, messageSelector);
        }
        if (subscriptionName == null) {
            throw new JMSException("a durable or shared subscription needs a subscriptionName");
        }
        if (durability().equals("nondurableshared")) {
            return session.createSharedConsumer(topic, subscriptionName, messageSelector);
        }
        return durability().equals("durable") && account.clientId != null
                ? session.createDurableConsumer(topic, subscriptionName, messageSelector, false)
                : session.createSharedDurableConsumer(topic, subscriptionName, messageSelector);
    }

    @Override
    public ResourceAdapter getResourceAdapter() {
        return adapter;
    }

    @Override
    public void setResourceAdapter(ResourceAdapter adapter) {
        this.adapter = adapter;
    }

    public String getDestination() {
        return destination;
    }

    public void setDestination(String value) {
        destination = given(value);
    }

    public String getDestinationLookup() {
        return destinationLookup;
    }

    public void setDestinationLookup(String value) {
        destinationLookup = given(value);
    }

    public String getDestinationType() {
        return destinationType;
    }

    public void setDestinationType(String value) {
        destinationType = given(value);
    }

    public String getConnectionFactoryLookup() {
        return connectionFactoryLookup;
    }

    public void setConnectionFactoryLookup(String value) {
        connectionFactoryLookup = given(value);
    }

    public String getMessageSelector() {
        return messageSelector;
    }

    public void setMessageSelector(String value) {
        messageSelector = given(value);
    }

    public String getAcknowledgeMode() {
        return acknowledgeMode;
    }

    /** Either mode acknowledges each message, so this changes nothing. */
    public void setAcknowledgeMode(String value) {
        acknowledgeMode = given(value);
    }

    public String getSubscriptionDurability() {
        return subscriptionDurability;
    }

    public void setSubscriptionDurability(String value) {
        subscriptionDurability = given(value);
    }

    public String getSubscriptionName() {
        return subscriptionName;
    }

    public void setSubscriptionName(String value) {
        subscriptionName = given(value);
    }

    public String getClientId() {
        return clientId;
    }

    public void setClientId(String value) {
        clientId = given(value);
    }

    public Integer getMaxConcurrency() {
        return maxConcurrency;
    }

    public void setMaxConcurrency(Integer value) {
        maxConcurrency = value;
    }
}
