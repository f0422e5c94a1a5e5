import jakarta.jms.*;

import org.apache.qpid.jms.JmsConnectionFactory;

import java.net.URI;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** JmsLoad URL SEND_ADDRESS RECEIVE_ADDRESS SECONDS. The URL may hold a user and password. */
public final class JmsLoad implements CompletionListener, MessageListener {
    private static final int IN_FLIGHT = 1000;
    private static final double WARM_UP_SECONDS = 1;
    private static final byte[] PADDING = new byte[1024 - Long.BYTES];

    private final Semaphore window = new Semaphore(IN_FLIGHT);
    private final Semaphore arrivals = new Semaphore(0);
    private long sent;
    private long received;

    private static void fail(Object cause) {
        System.err.println("JmsLoad: " + cause);
        System.exit(1);
    }

    @Override
    public void onCompletion(Message message) {
        window.release();
    }

    @Override
    public void onException(Message message, Exception failure) {
        fail(failure);
    }

    @Override
    public void onMessage(Message message) {
        try {
            long number = ((BytesMessage) message).readLong();
            if (number != received++) {
                fail("message " + number + " is out of order");
            }
            arrivals.release();
        } catch (JMSException failure) {
            fail(failure);
        }
    }

    private static void acquire(Semaphore semaphore, int count) throws InterruptedException {
        if (!semaphore.tryAcquire(count, 60, TimeUnit.SECONDS)) {
            fail("the broker stalled, or lost a message");
        }
    }

    /** Sends for this long, waits until everything has arrived, and returns the count. */
    private int pump(Session session, MessageProducer producer, double seconds) throws Exception {
        long end = System.nanoTime() + (long) (seconds * 1e9);
        int count = 0;
        for (; System.nanoTime() < end; count++) {
            BytesMessage message = session.createBytesMessage();
            message.writeLong(sent++);
            message.writeBytes(PADDING);
            acquire(window, 1);
            producer.send(message, this);
        }
        acquire(arrivals, count);
        return count;
    }

    private static Connection connect(URI url) throws JMSException {
        var factory =
                new JmsConnectionFactory(
                        url.getScheme() + "://" + url.getHost() + ":" + url.getPort());
        if (url.getUserInfo() == null) {
            return factory.createConnection();
        }
        String[] login = url.getUserInfo().split(":", 2);
        return factory.createConnection(login[0], login[1]);
    }

    public static void main(String[] arguments) throws Exception {
        URI url = URI.create(arguments[0]);
        JmsLoad load = new JmsLoad();
        try (Connection sending = connect(url);
                Connection receiving = connect(url)) {
            Session out = sending.createSession();
            Session in = receiving.createSession();
            MessageProducer producer = out.createProducer(out.createQueue(arguments[1]));
            MessageConsumer consumer = in.createConsumer(in.createQueue(arguments[2]));
            consumer.setMessageListener(load);
            receiving.start();

            load.pump(out, producer, WARM_UP_SECONDS);
            long start = System.nanoTime();
            int count = load.pump(out, producer, Double.parseDouble(arguments[3]));
            double seconds = (System.nanoTime() - start) / 1e9;
            System.out.println("{\"messages\": " + count + ", \"seconds\": " + seconds + "}");
            consumer.close(); // RabbitMQ can lose the last acknowledgements otherwise.
        }
    }
}
