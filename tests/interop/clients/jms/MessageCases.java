import static org.junit.Assert.*;

import jakarta.jms.*;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Bodies, headers, and the JMS 2 API. */
public class MessageCases extends JmsScenario {
    private Message roundTrip(Message message) throws JMSException {
        session.createProducer(queue).send(message);
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            return receive(consumer);
        }
    }

    public void allFiveBodiesArrive() throws Exception {
        assertEquals(
                SAMPLE_TEXT,
                roundTrip(session.createTextMessage(SAMPLE_TEXT)).getBody(String.class));

        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(SAMPLE_BYTES);
        assertArrayEquals(SAMPLE_BYTES, roundTrip(bytes).getBody(byte[].class));

        MapMessage map = session.createMapMessage();
        map.setChar("grade", 'A');
        map.setShort("count", (short) -2);
        assertEquals(Map.of("grade", 'A', "count", (short) -2), roundTrip(map).getBody(Map.class));

        StreamMessage stream = session.createStreamMessage();
        stream.writeFloat(1.5f);
        stream.writeString(null);
        stream = (StreamMessage) roundTrip(stream);
        assertEquals(
                Arrays.asList(1.5f, null), Arrays.asList(stream.readObject(), stream.readObject()));

        int[] object = {1, 2};
        assertArrayEquals(
                object, roundTrip(session.createObjectMessage(object)).getBody(int[].class));
    }

    public void emptyBodiesKeepTheirType() throws Exception {
        for (Message empty :
                List.of(
                        session.createMessage(),
                        session.createTextMessage(),
                        session.createBytesMessage(),
                        session.createMapMessage(),
                        session.createStreamMessage(),
                        session.createObjectMessage())) {
            assertEquals(empty.getClass(), roundTrip(empty).getClass());
        }
    }

    public void aLargeBodyArrives() throws Exception {
        byte[] body = new byte[10 << 20];
        new Random(1).nextBytes(body);
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(body);
        assertArrayEquals(body, roundTrip(message).getBody(byte[].class));
    }

    public void headersAndPropertiesArrive() throws Exception {
        Map<String, Object> properties =
                Map.of(
                        "flag",
                        true,
                        "tiny",
                        (byte) -1,
                        "small",
                        (short) 2,
                        "whole",
                        3,
                        "large",
                        1L << 40,
                        "single",
                        0.5f,
                        "real",
                        0.1,
                        "text",
                        SAMPLE_TEXT);
        Message sent = session.createMessage();
        for (var property : properties.entrySet()) {
            sent.setObjectProperty(property.getKey(), property.getValue());
        }
        sent.setJMSCorrelationID("order-7");
        sent.setJMSType("order");
        sent.setJMSReplyTo(topic);
        session.createProducer(queue).send(sent, DeliveryMode.NON_PERSISTENT, 7, 3_600_000);

        Message got = receive(session.createConsumer(queue));
        for (var property : properties.entrySet()) {
            assertEquals(property.getValue(), got.getObjectProperty(property.getKey()));
        }
        assertEquals(
                List.of(
                        sent.getJMSMessageID(),
                        "order-7",
                        "order",
                        topic,
                        queue,
                        7,
                        DeliveryMode.NON_PERSISTENT,
                        sent.getJMSTimestamp(),
                        sent.getJMSExpiration()),
                List.of(
                        got.getJMSMessageID(),
                        got.getJMSCorrelationID(),
                        got.getJMSType(),
                        got.getJMSReplyTo(),
                        got.getJMSDestination(),
                        got.getJMSPriority(),
                        got.getJMSDeliveryMode(),
                        got.getJMSTimestamp(),
                        got.getJMSExpiration()));
        assertDeliveryCount(1, got);
    }

    public void higherPrioritiesComeFirst() throws Exception {
        MessageProducer producer = session.createProducer(queue);
        for (String text : List.of("0a", "4a", "9a", "5a", "4b", "3a", "9b")) {
            producer.setPriority(text.charAt(0) - '0');
            producer.send(session.createTextMessage(text));
        }
        expectQueued(queue, "9a", "9b", "5a", "4a", "4b", "3a", "0a");
    }

    public void priorityFourIsNotReplacedByTheDefault() throws Exception {
        assertEquals(4, roundTrip(session.createMessage()).getJMSPriority());
    }

    public void anExpiredMessageIsNotDelivered() throws Exception {
        MessageProducer producer = session.createProducer(queue);
        producer.send(session.createTextMessage("stale"), DeliveryMode.PERSISTENT, 4, 1);
        send(queue, "fresh");
        Thread.sleep(20);
        Session trusting = connect("jms.localMessageExpiry=false").createSession();
        expectOnly(trusting.createConsumer(queue), "fresh");
    }

    public void aDelayedMessageWaitsForItsTime() throws Exception {
        for (Destination destination : List.of(queue, topic)) {
            MessageConsumer consumer = session.createConsumer(destination);
            MessageProducer producer = session.createProducer(destination);
            producer.setDeliveryDelay(3_600_000);
            producer.send(session.createTextMessage("much later"));
            producer.setDeliveryDelay(200);
            producer.send(session.createTextMessage("soon"));
            long due = expect(consumer, "soon").getJMSDeliveryTime();
            assertTrue(System.currentTimeMillis() >= due);
            expectOnly(consumer);
        }
    }

    public void theSimplifiedApiWorks() throws Exception {
        try (JMSContext context = factory().createContext()) {
            JMSConsumer subscriber = context.createConsumer(topic);
            context.createProducer().send(queue, Map.of("n", 1)).send(topic, SAMPLE_BYTES);
            assertEquals(
                    Map.of("n", 1), context.createConsumer(queue).receiveBody(Map.class, PATIENCE));
            assertArrayEquals(SAMPLE_BYTES, subscriber.receiveBody(byte[].class, PATIENCE));
        }
    }

    public void asynchronousSendsCompleteInOrder() throws Exception {
        BlockingQueue<Object> completed = new LinkedBlockingQueue<>();
        CompletionListener listener =
                new CompletionListener() {
                    @Override
                    public void onCompletion(Message message) {
                        completed.add(message);
                    }

                    @Override
                    public void onException(Message message, Exception failure) {
                        completed.add(failure);
                    }
                };
        BlockingQueue<Message> received = new LinkedBlockingQueue<>();
        connect().createSession().createConsumer(queue).setMessageListener(received::add);
        MessageProducer producer = session.createProducer(queue);
        for (int i = 0; i < 3000; i++) {
            producer.send(session.createTextMessage("" + i), listener);
        }
        for (int i = 0; i < 3000; i++) {
            assertEquals("" + i, ((Message) next(completed)).getBody(String.class));
            assertEquals("" + i, next(received).getBody(String.class));
        }
    }
}
