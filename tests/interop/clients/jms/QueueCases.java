import static org.junit.Assert.*;

import jakarta.jms.*;

import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.message.JmsMessageIDBuilder;
import org.apache.qpid.jms.policy.JmsDefaultMessageIDPolicy;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Addresses, selectors, browsers, groups and temporary destinations. */
public class QueueCases extends JmsScenario {
    private static List<String> browse(QueueBrowser browser) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (var messages = browser.getEnumeration(); messages.hasMoreElements(); ) {
            texts.add(((Message) messages.nextElement()).getBody(String.class));
        }
        return texts;
    }

    public void aMissingQueueIsAnInvalidDestination() throws Exception {
        Queue missing = session.createQueue("Missing");
        assertThrows(InvalidDestinationException.class, () -> session.createProducer(missing));
        assertThrows(InvalidDestinationException.class, () -> session.createConsumer(missing));
        assertThrows(
                InvalidDestinationException.class, () -> browse(session.createBrowser(missing)));
        MessageProducer anonymous = session.createProducer(null);
        assertThrows(
                InvalidDestinationException.class,
                () -> anonymous.send(missing, session.createMessage()));
        anonymous.send(queue, session.createTextMessage("still open"));
        expectQueued(queue, "still open");
    }

    public void theUrisOfTheBusWork() throws Exception {
        MessageProducer anonymous = session.createProducer(null);
        anonymous.send(session.createQueue("queue://Q\\/tutorial"), session.createTextMessage("1"));
        send(session.createQueue("queue://Q\\/tutorial?busName=Orders&priority=9"), "2");
        expectQueued(session.createQueue("Q/tutorial"), "2", "1");

        MessageConsumer prices =
                session.createConsumer(session.createTopic("topic://a//.?topicSpace=Prices"));
        send(session.createTopic("a/b"), "in the default space");
        send(session.createTopic("a/b?topicSpace=Prices"), "in Prices");
        expectOnly(prices, "in Prices");
    }

    public void aFullQueueRefusesTheSend() throws Exception {
        send(queue, "1", "2");
        assertThrows(ResourceAllocationException.class, () -> send(queue, "3"));
        expectQueued(queue, "1", "2");
    }

    public void aClosedQueueRefusesProducers() throws Exception {
        JMSException refusal = assertThrows(JMSException.class, () -> send(queue, "1"));
        assertTrue(refusal.getMessage(), refusal.getMessage().contains(name));
    }

    public void anExclusiveQueueRefusesASecondConsumer() throws Exception {
        MessageConsumer first = session.createConsumer(queue);
        Session other = connect().createSession();
        assertThrows(JMSException.class, () -> other.createConsumer(queue));
        first.close();
        send(queue, "1");
        expectOnly(other.createConsumer(queue), "1");
    }

    public void competingConsumersGetEqualShares() throws Exception {
        MessageConsumer first = session.createConsumer(queue);
        MessageConsumer second = session.createConsumer(queue);
        send(queue, Collections.nCopies(6, "work").toArray(String[]::new));
        expectOnly(first, "work", "work", "work");
        expectOnly(second, "work", "work", "work");
    }

    public void withoutPrefetchEachReceiveTakesOne() throws Exception {
        Session pulling = connect(NO_PREFETCH).createSession();
        MessageConsumer first = pulling.createConsumer(queue);
        MessageConsumer second = pulling.createConsumer(queue);
        assertNull(first.receive(10));
        send(queue, "1", "2", "3");
        assertEquals("1", second.receiveNoWait().getBody(String.class));
        expect(first, "2");
        expectOnly(second, "3");
    }

    public void aSelectorLeavesTheOtherMessages() throws Exception {
        for (int weight = 1; weight <= 4; weight++) {
            sendWith(queue, "" + weight, "weight", weight);
        }
        expectOnly(
                session.createConsumer(
                        queue,
                        "weight BETWEEN 2 AND 3 AND JMSPriority = 4 "
                                + "AND JMSDeliveryMode = 'PERSISTENT' AND JMSTimestamp > 0"),
                "2",
                "3");
        expectQueued(queue, "1", "4");
    }

    public void selectorsSeeIdsAsTheApplicationDoes() throws Exception {
        for (JmsMessageIDBuilder.BUILTIN kind : JmsMessageIDBuilder.BUILTIN.values()) {
            JmsConnectionFactory factory = factory();
            ((JmsDefaultMessageIDPolicy) factory.getMessageIDPolicy())
                    .setMessageIDBuilder(kind.createBuilder());
            Session sender = connect(factory).createSession();
            MessageProducer producer = sender.createProducer(queue);
            Message request = sender.createTextMessage("request");
            producer.send(request);
            String id = request.getJMSMessageID();
            Message reply = sender.createTextMessage("reply");
            reply.setJMSCorrelationID(id);
            producer.send(reply);
            expectOnly(
                    session.createConsumer(
                            queue, "JMSCorrelationID = '" + reply.getJMSCorrelationID() + "'"),
                    "reply");
            expectOnly(session.createConsumer(queue, "JMSMessageID = '" + id + "'"), "request");
        }
    }

    public void aBadSelectorIsRefusedWithItsPosition() throws Exception {
        Session unchecked = connect("jms.validateSelector=false").createSession();
        JMSException refusal =
                assertThrows(JMSException.class, () -> unchecked.createConsumer(queue, "a = = 1"));
        assertTrue(refusal.getMessage(), refusal.getMessage().contains("position 5"));
    }

    public void aBrowserRemovesNothing() throws Exception {
        assertEquals(List.of(), browse(session.createBrowser(queue)));
        sendWith(queue, "1", "colour", "red");
        sendWith(queue, "2", "colour", "blue");
        session.createProducer(queue)
                .send(session.createTextMessage("urgent"), DeliveryMode.PERSISTENT, 9, 0);
        for (String prefetch : List.of("0", "1", "1000")) {
            Session browsing = connect("jms.prefetchPolicy.all=" + prefetch).createSession();
            assertEquals(List.of("urgent", "1", "2"), browse(browsing.createBrowser(queue)));
            assertEquals(List.of("2"), browse(browsing.createBrowser(queue, "colour = 'blue'")));
        }
        assertDeliveryCount(1, expect(session.createConsumer(queue), "urgent", "1", "2"));
    }

    public void aGroupStaysWithOneConsumerUntilItGoes() throws Exception {
        MessageConsumer first = session.createConsumer(queue);
        MessageConsumer second = session.createConsumer(queue);
        for (String text : List.of("a1", "b1", "a2", "a3", "b2", "b3")) {
            sendWith(queue, text, "JMSXGroupID", text.substring(0, 1));
        }
        expectOnly(second, "b1", "b2", "b3");
        expect(first, "a1", "a2");
        first.close();
        expectOnly(second, "a3");
    }

    public void aReplyReachesATemporaryDestination() throws Exception {
        Session server = connect().createSession();
        MessageConsumer requests = server.createConsumer(queue);
        for (Destination replies :
                List.of(session.createTemporaryQueue(), session.createTemporaryTopic())) {
            MessageConsumer consumer = session.createConsumer(replies);
            Message request = session.createMessage();
            request.setJMSReplyTo(replies);
            session.createProducer(queue).send(request);

            Destination replyTo = receive(requests).getJMSReplyTo();
            send(server, replyTo, "by a link of its own");
            server.createProducer(null).send(replyTo, server.createTextMessage("by relay"));
            expectOnly(consumer, "by a link of its own", "by relay");
        }
    }

    public void aReplyComesHomeFromAnotherBus() throws Exception {
        Session server = connect("amqp.vhost=Warehouse").createSession();
        MessageConsumer requests = server.createConsumer(server.createQueue("Invoices"));
        for (Destination replies :
                List.of(
                        queue,
                        topic,
                        session.createTemporaryQueue(),
                        session.createTemporaryTopic())) {
            MessageConsumer consumer = session.createConsumer(replies);
            Message request = session.createMessage();
            request.setJMSReplyTo(replies);
            session.createProducer(session.createQueue("Billing")).send(request);
            send(server, receive(requests).getJMSReplyTo(), "paid");
            expectOnly(consumer, "paid");
        }
    }

    public void aTemporaryQueueIsPrivateAndEndsWithItsConnection() throws Exception {
        Connection owner = connect();
        Session owning = owner.createSession();
        TemporaryQueue deleted = owning.createTemporaryQueue();
        Queue deletedByName = new JmsQueue(deleted.getQueueName());
        Queue kept = new JmsQueue(owning.createTemporaryQueue().getQueueName());

        assertThrows(JMSException.class, () -> session.createConsumer(kept));
        deleted.delete();
        assertThrows(InvalidDestinationException.class, () -> send(deletedByName, "late"));
        send(kept, "in time");
        owner.close();
        assertThrows(InvalidDestinationException.class, () -> send(kept, "late"));
    }
}
