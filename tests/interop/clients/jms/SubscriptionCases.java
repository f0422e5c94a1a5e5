import static org.junit.Assert.*;

import jakarta.jms.*;

import java.util.List;

public class SubscriptionCases extends JmsScenario {
    private static void expectEqualShares(MessageConsumer first, MessageConsumer second)
            throws JMSException {
        expectOnly(first, "work", "work");
        expectOnly(second, "work", "work");
    }

    /** Credit travels unanswered, so a round trip on each session shows that it has arrived. */
    private void sendWork(Session... consuming) throws JMSException {
        for (Session each : consuming) {
            each.createProducer(topic).close();
        }
        send(topic, "work", "work", "work", "work");
    }

    public void aSubscriberGetsOnlyWhatIsPublishedWhileItIsThere() throws Exception {
        send(topic, "early");
        MessageConsumer first = session.createConsumer(topic);
        MessageConsumer second = session.createConsumer(topic, "n = 2");
        sendWith(topic, "1", "n", 1);
        sendWith(topic, "2", "n", 2);
        expectOnly(first, "1", "2");
        expectOnly(second, "2");
    }

    public void wildcardsOfTheBusAndOfSolaceMatch() throws Exception {
        MessageConsumer one = session.createConsumer(session.createTopic(name + "/*"));
        MessageConsumer all = session.createConsumer(session.createTopic(name + "//."));
        MessageConsumer below = session.createConsumer(session.createTopic(name + "/re*/>"));
        for (String suffix : List.of("", "/red", "/red/x")) {
            send(session.createTopic(name + suffix), "at" + suffix);
        }
        expectOnly(one, "at/red");
        expectOnly(all, "at", "at/red", "at/red/x");
        assertEquals(
                session.createTopic(name + "/red/x"),
                expect(below, "at/red/x").getJMSDestination());
        assertThrows(JMSException.class, () -> send(session.createTopic(name + "/*"), "wild"));
    }

    public void theTopicCapabilityOverrulesADsubPrefix() throws Exception {
        MessageConsumer consumer = session.createConsumer(session.createTopic("dsub://" + name));
        send(topic, "1");
        expectOnly(consumer, "1");
        consumer.close();
        awaitAnswer(0, "subscriptions", name);
    }

    public void noLocalSkipsTheOwnConnection() throws Exception {
        Connection connection = connectAs(name);
        Session local = connection.createSession();
        MessageConsumer plain = local.createConsumer(topic, null, true);
        local.createDurableConsumer(topic, "s", null, true).close();
        send(local, topic, "own");
        send(topic, "foreign");
        expectOnly(plain, "foreign");
        connection.close();

        local = connectAs(name).createSession();
        send(local, topic, "own, with the same client id");
        expectOnly(local.createDurableConsumer(topic, "s", null, true), "foreign");
    }

    public void aDurableSubscriptionLastsUntilUnsubscribed() throws Exception {
        try (Connection connection = connectAs(name)) {
            connection.createSession().createDurableConsumer(topic, "s");
        }
        send(topic, "1", "2", "3");
        expectOnly(connectAs(name + "2").createSession().createDurableConsumer(topic, "s"));

        Session back = connectAs(name).createSession();
        try (MessageConsumer consumer = back.createDurableConsumer(topic, "s")) {
            expect(consumer, "1");
        }
        try (MessageConsumer consumer = back.createDurableConsumer(topic, "s")) {
            assertDeliveryCount(1, expect(consumer, "2"));
        }
        back.unsubscribe("s");
        assertThrows(InvalidDestinationException.class, () -> back.unsubscribe("s"));
        expectOnly(back.createDurableConsumer(topic, "s"));
    }

    public void anotherSelectorOrTopicReplacesADurableSubscription() throws Exception {
        Session own = connectAs(name).createSession();
        own.createDurableConsumer(topic, "s", "n = 1", false).close();
        sendWith(topic, "old", "n", 1);
        own.createDurableConsumer(topic, "s", "n > 0", false).close();
        sendWith(topic, "new", "n", 2);
        sendWith(topic, "left", "n", 2);
        try (MessageConsumer consumer = own.createDurableConsumer(topic, "s", "n > 0", false)) {
            expect(consumer, "new");
        }
        expectOnly(
                own.createDurableConsumer(own.createTopic(name + "/other"), "s", "n > 0", false));
    }

    public void aClientIdHasOneConnectionAtATime() throws Exception {
        Connection first = connectAs(name);
        assertThrows(InvalidClientIDException.class, () -> connectAs(name));
        send(first.createSession(), queue, "unharmed");
        first.close();
        expectOnly(connectAs(name).createSession().createConsumer(queue), "unharmed");
    }

    public void aSharedSubscriptionEndsWithItsLastConsumer() throws Exception {
        Session own = connectAs(name).createSession();
        for (Session[] pair : new Session[][] {{own, own}, {session, connect().createSession()}}) {
            MessageConsumer first = pair[0].createSharedConsumer(topic, name);
            MessageConsumer second = pair[1].createSharedConsumer(topic, name);
            expectOnly(second);
            sendWork(pair);
            expectEqualShares(first, second);
            first.close();
            send(topic, "for the last", "dropped");
            expect(second, "for the last");
            second.close();
            try (MessageConsumer fresh = pair[0].createSharedConsumer(topic, name)) {
                expectOnly(fresh);
            }
        }
    }

    public void aSharedDurableSubscriptionLastsUntilUnsubscribed() throws Exception {
        Session own = connectAs(name).createSession();
        for (Session[] pair : new Session[][] {{own, own}, {session, connect().createSession()}}) {
            MessageConsumer first = pair[0].createSharedDurableConsumer(topic, name);
            MessageConsumer second = pair[1].createSharedDurableConsumer(topic, name);
            expectOnly(second);
            sendWork(pair);
            expectEqualShares(first, second);
            first.close();
            assertThrows(JMSException.class, () -> pair[0].unsubscribe(name));
            second.close();
            send(topic, "kept", "dropped");
            try (MessageConsumer back = pair[1].createSharedDurableConsumer(topic, name)) {
                expect(back, "kept");
            }
            pair[0].unsubscribe(name);
            try (MessageConsumer fresh = pair[0].createSharedDurableConsumer(topic, name)) {
                expectOnly(fresh);
            }
        }
    }

    public void sharedSubscriptionsOfOneNameAreSeparateByKindAndClient() throws Exception {
        Session own = connectAs(name).createSession();
        List<MessageConsumer> consumers =
                List.of(
                        session.createSharedConsumer(topic, name),
                        session.createSharedDurableConsumer(topic, name),
                        own.createSharedConsumer(topic, name),
                        own.createSharedDurableConsumer(topic, name));
        send(topic, "for each");
        for (MessageConsumer consumer : consumers) {
            expectOnly(consumer, "for each");
        }
    }

    public void aSharedSubscriptionInUseCannotBeChanged() throws Exception {
        MessageConsumer consumer = session.createSharedConsumer(topic, name);
        Session other = connect().createSession();
        assertThrows(JMSException.class, () -> other.createSharedConsumer(topic, name, "n = 1"));
        send(topic, "unharmed");
        expectOnly(consumer, "unharmed");
    }

    /** JMS forbids a shared and an unshared durable subscription of one name and client id. */
    public void aDurableNameIsSharedOrNot() throws Exception {
        try (Connection connection = connectAs(name)) {
            connection.createSession().createDurableConsumer(topic, "alone");
            connection.createSession().createSharedDurableConsumer(topic, "together");
        }
        Session own = connectAs(name).createSession();
        assertThrows(JMSException.class, () -> own.createSharedDurableConsumer(topic, "alone"));
        assertThrows(JMSException.class, () -> own.createDurableConsumer(topic, "together"));
    }
}
