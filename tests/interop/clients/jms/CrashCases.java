import static org.junit.Assert.*;

import jakarta.jms.*;

import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;

import java.util.Set;
import java.util.TreeSet;
import java.util.stream.IntStream;

/** A consumer or the bridge dies while messages are out. */
public class CrashCases extends JmsScenario {
    private static final int MESSAGES = 300;
    private static final int LIVES = 25;
    private static final String POISON = "3";

    private void sendNumbers() throws Exception {
        try (Session sending = connect().createSession(Session.SESSION_TRANSACTED)) {
            send(
                    sending,
                    queue,
                    IntStream.range(0, MESSAGES).mapToObj(n -> "" + n).toArray(String[]::new));
            sending.commit();
        }
    }

    /** Returns whether it got through without meeting the poison. */
    private boolean live(int mode, int batch, Set<String> seen) throws Exception {
        int left = Integer.parseInt(CaseRunner.ask("depth", name));
        Connection connection = connect(new JmsConnectionFactory(CaseRunner.ask("proxy")));
        Session consuming = connection.createSession(mode);
        MessageConsumer consumer = consuming.createConsumer(queue);
        for (int held = 1; left > 0; held++) {
            Message message = receive(consumer);
            if (message.getBody(String.class).equals(POISON)) {
                CaseRunner.ask("cut", name);
                return false;
            }
            seen.add(message.getBody(String.class));
            if (--left == 0 || held % batch == 0) {
                if (mode == Session.SESSION_TRANSACTED) {
                    consuming.commit();
                } else {
                    message.acknowledge();
                }
            }
        }
        connection.close();
        return true;
    }

    private void expectOnlyThePoisonDies(int mode, int batch) throws Exception {
        sendNumbers();
        Set<String> seen = new TreeSet<>();
        for (int lives = 0; !live(mode, batch, seen); lives++) {
            assertTrue("the poison was not found", lives < LIVES);
        }
        assertEquals(MESSAGES - 1, seen.size());
        awaitAnswer(0, "depth", name);
        expectQueued(new JmsQueue("Poisoned"), POISON);
    }

    public void poisonAmongSingleAcknowledgements() throws Exception {
        expectOnlyThePoisonDies(Session.CLIENT_ACKNOWLEDGE, 1);
    }

    public void poisonAmongBatchesOfAcknowledgements() throws Exception {
        expectOnlyThePoisonDies(Session.CLIENT_ACKNOWLEDGE, 10);
    }

    public void poisonAmongTransactions() throws Exception {
        expectOnlyThePoisonDies(Session.SESSION_TRANSACTED, 10);
    }

    public void whatWasOutAtACrashIsRedeliveredAndTheBacklogIsNot() throws Exception {
        sendNumbers();
        Session holding =
                connect("jms.prefetchPolicy.all=5").createSession(Session.CLIENT_ACKNOWLEDGE);
        assertFalse(expect(holding.createConsumer(queue), "0").getJMSRedelivered());
        crash();
        MessageConsumer consumer = session.createConsumer(queue);
        assertDeliveryCount(2, expect(consumer, "0"));
        for (int n = 1; n < MESSAGES; n++) {
            Message message = expect(consumer, "" + n);
            assertFalse("" + n, n > 30 && message.getJMSRedelivered());
        }
    }

    public void strictOrderHoldsThroughARollbackBehindAPrefetch() throws Exception {
        send(queue, "1", "2", "3", "4");
        Session transacted = connect().createSession(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "1", "2");
        transacted.rollback();
        expect(consumer, "1", "2", "3");
        transacted.commit();
        expect(consumer, "4");
        transacted.commit();
    }
}
