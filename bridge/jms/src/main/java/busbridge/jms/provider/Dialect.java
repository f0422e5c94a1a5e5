package busbridge.jms.provider;

import busbridge.common.Address;

import javax.jms.Destination;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.Queue;
import javax.jms.Topic;

/** How a provider writes the names of destinations. This one takes them as they are. */
class Dialect {
    static Dialect of(Queue sample) {
        String type = sample.getClass().getName();
        if (type.startsWith("com.ibm.ws.sib.")) {
            return new IntegrationBus();
        }
        return type.startsWith("com.ibm.mq.") ? new IbmMq() : new Dialect();
    }

    /**
     * The argument for createQueue or createTopic. `address` has no bus if it is the provider's
     * own.
     */
    String name(Address address) throws InvalidDestinationException {
        if (address.bus != null || !Provider.topicSpace(address).equals(Provider.DEFAULT_SPACE)) {
            throw new InvalidDestinationException(
                    "this provider has no other buses or topic spaces");
        }
        return address.name;
    }

    /** The reverse of {@link #name}. */
    Address address(Destination destination) throws JMSException {
        if (destination instanceof Queue) {
            return new Address(false, ((Queue) destination).getQueueName(), null, null);
        }
        String topic = ((Topic) destination).getTopicName();
        return new Address(true, topic == null ? "" : topic, null, null);
    }

    /** Asks for a message to get an id that the provider gave it before. JMS has no way. */
    void keepId(Message message, String id) throws JMSException {}

    /** Whether both names could lead to one queue. */
    boolean same(Queue one, Queue other) throws JMSException {
        return one.getQueueName().equals(other.getQueueName());
    }
}
