import static org.junit.Assert.*;

import jakarta.jms.*;

/** Acknowledge modes, delivery counts and dead letters. */
public class AcknowledgeCases extends JmsScenario {
    /** Qpid JMS's own modes, and its property that chooses an outcome. */
    private static final int NO_ACKNOWLEDGE = 100, INDIVIDUAL_ACKNOWLEDGE = 101;

    private static final int REJECTED = 2, RELEASED = 3, FAILED = 4, FAILED_HERE = 5;

    private static void settle(Message message, int outcome) throws JMSException {
        message.setIntProperty("JMS_AMQP_ACK_TYPE", outcome);
        message.acknowledge();
    }

    private Message expectDeadLetter(String text) throws JMSException {
        Message dead = expect(session.createConsumer(session.createQueue("Dead")), text);
        assertEquals(name, dead.getStringProperty("JMS_IBM_ExceptionProblemDestination"));
        assertTrue(dead.getLongProperty("JMS_IBM_ExceptionTimestamp") >= dead.getJMSTimestamp());
        assertNotNull(dead.getStringProperty("JMS_IBM_ExceptionMessage"));
        expectQueued(queue);
        return dead;
    }

    public void theAutomaticModesRemoveWhatIsReceived() throws Exception {
        for (int mode :
                new int[] {Session.AUTO_ACKNOWLEDGE, Session.DUPS_OK_ACKNOWLEDGE, NO_ACKNOWLEDGE}) {
            send(queue, "1", "2");
            try (Connection connection = connect()) {
                expectOnly(connection.createSession(mode).createConsumer(queue), "1", "2");
            }
            expectQueued(queue);
        }
    }

    public void presettledSendsArrive() throws Exception {
        send(connect("jms.presettlePolicy.presettleAll=true").createSession(), queue, "1", "2");
        expectQueued(queue, "1", "2");
    }

    public void clientAcknowledgeCoversWhatCameBefore() throws Exception {
        send(queue, "1", "2", "3", "4");
        try (Session manual = connect().createSession(Session.CLIENT_ACKNOWLEDGE)) {
            MessageConsumer consumer = manual.createConsumer(queue);
            expect(consumer, "1", "2").acknowledge();
            expect(consumer, "3");
            manual.recover();
            assertDeliveryCount(2, expect(consumer, "3"));
        }
        MessageConsumer consumer = session.createConsumer(queue);
        assertTrue(expect(consumer, "3").getJMSRedelivered());
        assertDeliveryCount(1, expect(consumer, "4"));
    }

    public void individualAcknowledgeCoversOneMessage() throws Exception {
        send(queue, "1", "2", "3");
        try (Session individual = connect().createSession(INDIVIDUAL_ACKNOWLEDGE)) {
            MessageConsumer consumer = individual.createConsumer(queue);
            expect(consumer, "1", "2").acknowledge();
        }
        expectQueued(queue, "1", "3");
    }

    public void closingCountsOnlyWhatTheApplicationSaw() throws Exception {
        send(queue, "seen", "prefetched");
        try (Connection connection = connect()) {
            expect(
                    connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue),
                    "seen");
        }
        MessageConsumer consumer = session.createConsumer(queue);
        assertDeliveryCount(2, expect(consumer, "seen"));
        assertDeliveryCount(1, expect(consumer, "prefetched"));
    }

    public void aMessageCanBeAcknowledgedAfterItsConsumerClosed() throws Exception {
        send(queue, "1", "2");
        try (Connection connection = connect()) {
            MessageConsumer consumer =
                    connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
            Message message = expect(consumer, "1");
            consumer.close();
            message.acknowledge();
        }
        expectQueued(queue, "2");
    }

    /** One failed delivery would move a message off this queue. */
    public void prefetchedMessagesAreNotCounted() throws Exception {
        send(queue, "1", "2", "3", "4");
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            assertDeliveryCount(1, expect(consumer, "1"));
        }
        try (Session closing = connect().createSession()) {
            assertDeliveryCount(1, expect(closing.createConsumer(queue), "2"));
        }
        try (Connection closing = connect()) {
            assertDeliveryCount(1, expect(closing.createSession().createConsumer(queue), "3"));
        }
        assertDeliveryCount(1, expect(session.createConsumer(queue), "4"));
    }

    public void eachOutcomeCountsAsAmqpSays() throws Exception {
        send(queue, "1");
        MessageConsumer consumer =
                connect().createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        settle(expect(consumer, "1"), RELEASED);
        Message message = expect(consumer, "1");
        assertDeliveryCount(1, message);
        settle(message, FAILED);
        message = expect(consumer, "1");
        assertDeliveryCount(2, message);
        settle(message, FAILED_HERE);
        expectOnly(consumer);
        assertDeliveryCount(3, expect(session.createConsumer(queue), "1"));
    }

    public void exhaustedAttemptsMoveTheMessage() throws Exception {
        sendWith(queue, "poison", "order", 7);
        Session transacted = connect().createSession(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        for (int attempt = 1; attempt <= 3; attempt++) {
            assertDeliveryCount(attempt, expect(consumer, "poison"));
            transacted.rollback();
        }
        Message dead = expectDeadLetter("poison");
        assertEquals(35, dead.getObjectProperty("JMS_IBM_ExceptionReason"));
        assertEquals(7, dead.getObjectProperty("order"));
    }

    public void rejectionMovesTheMessage() throws Exception {
        send(queue, "bad");
        settle(
                expect(
                        connect().createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue),
                        "bad"),
                REJECTED);
        expectDeadLetter("bad");
    }
}
