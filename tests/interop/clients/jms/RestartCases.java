import static org.junit.Assert.*;

import jakarta.jms.*;

import org.apache.qpid.jms.JmsConnectionFactory;

/** The bridge is killed and started again in the middle of each of these. */
public class RestartCases extends JmsScenario {
    private Connection connectWithFailover() throws Exception {
        return connect(
                new JmsConnectionFactory(
                        "failover:("
                                + CaseRunner.ask("url")
                                + ")?failover.maxReconnectDelay=100&jms.clientID="
                                + name));
    }

    public void persistentMessagesAndTheirCountsSurvive() throws Exception {
        Session transacted = connect(NO_PREFETCH).createSession(Session.SESSION_TRANSACTED);
        send(queue, "failed once");
        expect(transacted.createConsumer(queue), "failed once");
        transacted.rollback();
        send(transacted, queue, "committed");
        transacted.commit();
        send(transacted, queue, "uncommitted");
        session.createProducer(queue)
                .send(session.createTextMessage("volatile"), DeliveryMode.NON_PERSISTENT, 4, 0);
        MessageProducer delaying = session.createProducer(queue);
        delaying.setDeliveryDelay(3_600_000);
        delaying.send(session.createTextMessage("delayed"));
        crash();
        MessageConsumer consumer = session.createConsumer(queue);
        assertDeliveryCount(2, expect(consumer, "failed once"));
        expectOnly(consumer, "committed");
        awaitAnswer(1, "depth", name);
    }

    public void durableSubscriptionsSurvive() throws Exception {
        connectAs(name).createSession().createDurableConsumer(topic, "s", "n = 1", false).close();
        session.createSharedDurableConsumer(topic, name).close();
        sendWith(topic, "before", "n", 1);
        crash();
        sendWith(topic, "unselected", "n", 2);
        sendWith(topic, "after", "n", 1);
        expectOnly(
                connectAs(name).createSession().createDurableConsumer(topic, "s", "n = 1", false),
                "before",
                "after");
        expectOnly(
                session.createSharedDurableConsumer(topic, name), "before", "unselected", "after");
    }

    public void failoverResumesProducersAndConsumers() throws Exception {
        Session resuming = connectWithFailover().createSession();
        MessageProducer producer = resuming.createProducer(queue);
        MessageConsumer subscriber = resuming.createDurableConsumer(topic, "s");
        producer.send(resuming.createTextMessage("before"));
        crash();
        send(topic, "while reconnecting");
        producer.send(resuming.createTextMessage("after"));
        expectOnly(subscriber, "while reconnecting");
        expectQueued(queue, "before", "after");
    }

    public void failoverRollsBackAnOpenTransaction() throws Exception {
        Session transacted = connectWithFailover().createSession(Session.SESSION_TRANSACTED);
        send(transacted, queue, "in doubt");
        crash();
        assertThrows(TransactionRolledBackException.class, transacted::commit);
        send(transacted, queue, "again");
        transacted.commit();
        expectQueued(queue, "again");
    }
}
