import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import busbridge.client.BusbridgeConnectionFactory;

import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.Queue;

import org.apache.qpid.jms.JmsQueue;
import org.junit.function.ThrowingRunnable;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

import javax.transaction.xa.XAException;

/** A case with two queues of its own. */
abstract class XaScenario extends Scenario {
    private final Deque<AutoCloseable> opened = new ArrayDeque<>();
    String url;
    BusbridgeConnectionFactory factory;
    Queue in, out;

    @Override
    void prepare() throws Exception {
        url = CaseRunner.ask("url");
        factory = new BusbridgeConnectionFactory(url + "?jms.prefetchPolicy.all=0");
        in = new JmsQueue(name);
        out = new JmsQueue(name + "Out");
    }

    <T extends AutoCloseable> T keep(T resource) {
        opened.push(resource);
        return resource;
    }

    @Override
    public void close() {
        for (AutoCloseable resource : opened) {
            try {
                resource.close();
            } catch (Exception lost) {
                // The case crashed the bridge.
            }
        }
    }

    void put(Queue queue, String... bodies) {
        try (JMSContext context = factory.createContext()) {
            for (String body : bodies) {
                context.createProducer().send(queue, body);
            }
        }
    }

    /** Takes all that a consumer can get now. */
    void expect(Queue queue, String... wanted) {
        List<String> bodies = new ArrayList<>();
        try (JMSContext context = factory.createContext()) {
            JMSConsumer consumer = context.createConsumer(queue);
            for (String body; (body = consumer.receiveBodyNoWait(String.class)) != null; ) {
                bodies.add(body);
            }
        }
        assertEquals(List.of(wanted), bodies);
    }

    static void expectCode(int code, ThrowingRunnable call) {
        XAException failure = assertThrows(XAException.class, call);
        assertEquals(failure.getMessage(), code, failure.errorCode);
    }
}
