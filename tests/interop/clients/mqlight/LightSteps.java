import static org.junit.Assert.*;

import com.ibm.mqlight.api.*;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.Map;

/** Steps of the tests that involve several clients or another bridge. */
public class LightSteps extends LightScenario {
    private Inbox subscribe() throws Exception {
        return start("receiver").subscribe(name + "/#", lasting());
    }

    public void leaveSubscription() throws Exception {
        subscribe();
    }

    public void sendSamples() throws Exception {
        NonBlockingClient api = start("sender").api;
        String topic = name + SAMPLE_TOPIC;
        Map<String, Object> properties = Map.of("colour", "red");
        complete(done -> api.send(topic, SAMPLE_TEXT, properties, RELIABLY, done, null));
        complete(
                done -> api.send(topic, ByteBuffer.wrap(SAMPLE_BYTES), null, RELIABLY, done, null));
        complete(done -> api.sendJson(topic, SAMPLE_JSON, null, RELIABLY, done, null));
    }

    public void expectSamples() throws Exception {
        Inbox inbox = subscribe();
        Delivery text = inbox.expect(SAMPLE_TEXT);
        assertEquals(name + SAMPLE_TOPIC, text.getTopic());
        assertEquals("red", text.getProperties().get("colour"));
        assertEquals(
                ByteBuffer.wrap(SAMPLE_BYTES), ((BytesDelivery) next(inbox.deliveries)).getData());
        if (CaseRunner.ask("sender").equals("jms")) {
            inbox.expect(SAMPLE_JSON); // A TextMessage has no content type.
        } else {
            assertEquals(SAMPLE_JSON, ((JsonDelivery) next(inbox.deliveries)).getRawData());
        }
    }

    public void expectFiveOthersThenText() throws Exception {
        Inbox inbox = subscribe();
        for (int i = 0; i < 5; i++) {
            next(inbox.deliveries);
        }
        inbox.expect("last");
    }

    private Client logIn(String password) throws Exception {
        return create(
                ClientOptions.builder()
                        .setCredentials(CaseRunner.ask("user"), password)
                        .setSslTrustCertificate(new File(CaseRunner.ask("certificate"))));
    }

    public void logInOverTls() throws Exception {
        Client client = logIn(CaseRunner.ask("password"));
        assertEquals("started", next(client.events));
        Inbox inbox = client.subscribe(name, atLeastOnce());
        client.send(name, SAMPLE_TEXT);
        inbox.expect(SAMPLE_TEXT);
        assertEquals("retrying", next(logIn("wrong").events));
    }
}
