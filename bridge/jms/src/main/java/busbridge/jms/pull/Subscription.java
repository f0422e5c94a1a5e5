package busbridge.jms.pull;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.jms.provider.EngineBeans;
import busbridge.jms.provider.Provider;
import busbridge.jms.settings.Log;
import busbridge.jms.settings.Settings;

import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Objects;
import java.util.UUID;

import javax.jms.Connection;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.Topic;
import javax.management.JMException;

/** The durable subscription behind a topic pull: the connector's own, or an application's. */
final class Subscription {
    final String clientId, name;
    private final PullLink link;
    private final Address topic;
    private final Provider provider;

    Subscription(PullLink link, Address topic, Settings settings, Provider provider) {
        this.link = link;
        this.topic = topic;
        this.provider = provider;
        name =
                link.subscription != null
                        ? link.subscription
                        : ownName(settings.bus, settings.foreignBus, topic.withoutOptions());
        clientId = link.subscription != null ? link.clientId : provider.clientIdFor(name);
    }

    /** Recognisable, unique, and within what every provider allows. */
    static String ownName(String bus, String foreignBus, Address source) {
        String key = String.join("\n", bus, foreignBus, source.toString());
        String digest = UUID.nameUUIDFromBytes(key.getBytes(StandardCharsets.UTF_8)).toString();
        String readable = (bus + "-" + source.name).replaceAll("[^A-Za-z0-9-]", "_");
        return "busbridge-"
                + readable.substring(0, Math.min(readable.length(), 40))
                + "-"
                + digest.substring(digest.length() - 12);
    }

    /** As the service integration bus lists it. */
    String fullName() {
        return clientId + "##" + name;
    }

    MessageConsumer open(Connection connection, Session session) throws JMSException {
        if (link.subscription != null) {
            checkUnchanged();
        }
        provider.useClientId(connection, clientId);
        return session.createDurableSubscriber(
                (Topic) provider.destination(session, topic), name, link.selector, false);
    }

    void delete(Connection connection, Session session) throws JMSException {
        provider.useClientId(connection, clientId);
        try {
            session.unsubscribe(name);
            Log.CONNECTOR.info("deleted the subscription " + name);
        } catch (InvalidDestinationException absent) {
            Log.CONNECTOR.fine(Failures.describe(absent));
        }
    }

    /** JMS deletes a subscription's messages when it is opened with another topic or selector. */
    private void checkUnchanged() throws JMSException {
        EngineBeans beans = new EngineBeans();
        try {
            if (!beans.arePresent()) {
                throw new InvalidDestinationException(
                        "a subscription can be moved only by a connector in the messaging engine's"
                                + " own Liberty server");
            }
            for (EngineBeans.Subscription found : beans.subscriptions()) {
                if (!fullName().equals(found.name)) {
                    continue;
                }
                if (found.topicSpace.equals(Provider.topicSpace(topic))
                        && found.topics.equals(Collections.singletonList(topic.name))
                        && Objects.equals(found.selector, link.selector)) {
                    return;
                }
                throw new InvalidDestinationException(
                        String.format(
                                "the subscription %s has the topic %s in %s and the selector [%s];"
                                        + " create it with the same",
                                fullName(),
                                found.topics,
                                found.topicSpace,
                                Objects.toString(found.selector, "")));
            }
        } catch (JMException failure) {
            throw new JMSException("cannot list the subscriptions: " + Failures.describe(failure));
        }
        throw new InvalidDestinationException("there is no subscription " + fullName());
    }
}
