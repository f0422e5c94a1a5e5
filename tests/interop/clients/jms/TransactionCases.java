import static org.junit.Assert.*;

import jakarta.jms.*;

import java.util.stream.IntStream;

public class TransactionCases extends JmsScenario {
    private Connection connection;
    private Session transacted;

    @Override
    void prepare() throws Exception {
        super.prepare();
        connection = connect();
        transacted = connection.createSession(Session.SESSION_TRANSACTED);
    }

    public void sendsAppearOnCommitAndNotAfterRollback() throws Exception {
        MessageConsumer consumer = session.createConsumer(queue);
        MessageConsumer subscriber = session.createConsumer(topic);
        send(transacted, queue, "dropped");
        send(transacted, topic, "dropped");
        transacted.rollback();
        send(transacted, queue, "1", "2");
        transacted.createProducer(null).send(topic, transacted.createTextMessage("3"));
        expectOnly(consumer);
        expectOnly(subscriber);
        transacted.commit();
        expectOnly(consumer, "1", "2");
        expectOnly(subscriber, "3");
    }

    public void rolledBackMessagesKeepTheirPlace() throws Exception {
        send(queue, "1", "2", "3");
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "1", "2");
        transacted.rollback();
        assertDeliveryCount(2, expect(consumer, "1", "2"));
        assertDeliveryCount(1, expect(consumer, "3"));
        transacted.commit();
        connection.close();
        expectQueued(queue);
    }

    public void aMoveBetweenQueuesIsWholeOrAbsent() throws Exception {
        Queue second = session.createQueue("Second");
        send(queue, "1");
        MessageConsumer consumer = transacted.createConsumer(queue);
        MessageProducer producer = transacted.createProducer(second);
        producer.send(expect(consumer, "1"));
        transacted.rollback();
        expectQueued(second);
        producer.send(expect(consumer, "1"));
        transacted.commit();
        connection.close();
        expectQueued(second, "1");
        expectQueued(queue);
    }

    public void closingRollsBack() throws Exception {
        send(queue, "1");
        expect(transacted.createConsumer(queue), "1");
        send(transacted, queue, "dropped");
        connection.close();
        MessageConsumer consumer = session.createConsumer(queue);
        assertDeliveryCount(2, expect(consumer, "1"));
        expectOnly(consumer);
    }

    public void aTransactionOutlivesItsConsumer() throws Exception {
        send(queue, "1", "2");
        try (MessageConsumer consumer = transacted.createConsumer(queue)) {
            expect(consumer, "1");
        }
        transacted.commit();
        connection.close();
        expectQueued(queue, "2");
    }

    public void twoSessionsOfOneConnectionAreIndependent() throws Exception {
        Session other = connection.createSession(Session.SESSION_TRANSACTED);
        send(transacted, queue, "dropped");
        send(other, queue, "kept");
        transacted.rollback();
        transacted.commit();
        other.commit();
        expectQueued(queue, "kept");
    }

    public void aTransactionCanExceedTheCreditAndThePrefetch() throws Exception {
        String[] texts = IntStream.range(0, 5000).mapToObj(i -> "" + i).toArray(String[]::new);
        send(transacted, queue, texts);
        transacted.commit();
        expectOnly(transacted.createConsumer(queue), texts);
        transacted.commit();
        connection.close();
        expectQueued(queue);
    }

    /** Qpid JMS sends without waiting inside a transaction, so the commit has to report it. */
    public void aFullQueueFailsTheTransaction() throws Exception {
        MessageProducer producer = transacted.createProducer(queue);
        assertThrows(
                JMSException.class,
                () -> {
                    for (int i = 0; i < 3; i++) {
                        producer.send(transacted.createTextMessage("too many"));
                    }
                    transacted.commit();
                });
        transacted.rollback();
        expectQueued(queue);
        producer.send(transacted.createTextMessage("fits"));
        transacted.commit();
        expectQueued(queue, "fits");
    }

    public void aRefusedSendFailsTheCommit() throws Exception {
        MessageProducer producer = transacted.createProducer(null);
        producer.send(queue, transacted.createTextMessage("half"));
        assertThrows(
                JMSException.class,
                () -> {
                    producer.send(transacted.createQueue("Missing"), transacted.createMessage());
                    transacted.commit();
                });
        expectQueued(queue);
    }
}
