import static org.junit.Assert.*;

import jakarta.jms.*;

import java.util.List;

/** Steps of the tests that involve several clients or another bridge. */
public class JmsSteps extends JmsScenario {
    private MessageConsumer subscribe() throws JMSException {
        return session.createSharedDurableConsumer(session.createTopic(name + "//."), name);
    }

    public void leaveSubscription() throws Exception {
        subscribe().close();
    }

    public void sendSamples() throws Exception {
        Topic target = session.createTopic(name + SAMPLE_TOPIC);
        sendWith(target, SAMPLE_TEXT, "colour", "red");
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(SAMPLE_BYTES);
        session.createProducer(target).send(bytes);
        send(target, SAMPLE_JSON);
    }

    public void sendBodiesThatMqLightLacks() throws Exception {
        MapMessage map = session.createMapMessage();
        map.setInt("n", 1);
        StreamMessage stream = session.createStreamMessage();
        stream.writeInt(1);
        MessageProducer producer = session.createProducer(topic);
        for (Message message :
                List.of(
                        map,
                        stream,
                        session.createObjectMessage(1),
                        session.createTextMessage(),
                        session.createMessage(),
                        session.createTextMessage("last"))) {
            producer.send(message);
        }
    }

    public void expectSamples() throws Exception {
        MessageConsumer consumer = subscribe();
        assertEquals("red", expect(consumer, SAMPLE_TEXT).getStringProperty("colour"));
        assertArrayEquals(SAMPLE_BYTES, ((BytesMessage) receive(consumer)).getBody(byte[].class));
        assertTrue(expect(consumer, SAMPLE_JSON) instanceof TextMessage);
        expectOnly(consumer);
    }
}
