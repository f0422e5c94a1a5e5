import jakarta.jms.BytesMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.XAConnection;
import jakarta.jms.XAConnectionFactory;
import jakarta.jms.XASession;

import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * XaLoad FACTORY_CLASS URL QUEUE THREADS SECONDS. Each thread has a connection, on which it
 * receives a persistent 1 KiB message and sends a new one to the same queue, and commits in two
 * phases.
 */
public final class XaLoad implements AutoCloseable {
    private static final int MESSAGES_EACH = 100, WARM_UP_ROUNDS = 15;
    private static final long PATIENCE = 60_000;
    private static final byte[] BODY = new byte[1024];

    private record Id(int getFormatId, byte[] getGlobalTransactionId, byte[] getBranchQualifier)
            implements Xid {}

    private final XAConnection connection;
    private final XASession session;
    private final MessageConsumer consumer;
    private final MessageProducer producer;
    private final String name = UUID.randomUUID().toString();
    private long transactions;

    private XaLoad(XAConnectionFactory factory, String address) throws Exception {
        connection = factory.createXAConnection();
        session = connection.createXASession();
        Queue queue = session.createQueue(address);
        consumer = session.createConsumer(queue);
        producer = session.createProducer(queue);
        connection.start();
    }

    private void transact(int receives, int sends) throws Exception {
        XAResource resource = session.getXAResource();
        Xid xid = new Id(1, (name + transactions++).getBytes("UTF-8"), new byte[] {1});
        resource.start(xid, XAResource.TMNOFLAGS);
        for (int i = 0; i < receives; i++) {
            if (consumer.receive(PATIENCE) == null) {
                throw new IllegalStateException("the broker stalled, or lost a message");
            }
        }
        for (int i = 0; i < sends; i++) {
            BytesMessage message = session.createBytesMessage();
            message.writeBytes(BODY);
            producer.send(message);
        }
        resource.end(xid, XAResource.TMSUCCESS);
        resource.prepare(xid);
        resource.commit(xid, false);
    }

    /** Returns how many transactions they committed. */
    private static int pump(ExecutorService pool, List<XaLoad> loads, double seconds)
            throws Exception {
        long end = System.nanoTime() + (long) (seconds * 1e9);
        List<Callable<Integer>> jobs = new ArrayList<>();
        for (XaLoad load : loads) {
            jobs.add(
                    () -> {
                        int count = 0;
                        for (; System.nanoTime() < end; count++) {
                            load.transact(1, 1);
                        }
                        return count;
                    });
        }
        int total = 0;
        for (Future<Integer> job : pool.invokeAll(jobs)) {
            total += job.get();
        }
        return total;
    }

    /** Until the compiler has all but finished, as it would take one of the cores. */
    private static void warmUp(ExecutorService pool, List<XaLoad> loads, double seconds)
            throws Exception {
        CompilationMXBean compiler = ManagementFactory.getCompilationMXBean();
        for (int round = 0, quiet = 0; round < WARM_UP_ROUNDS && quiet < 2; round++) {
            long before = compiler.getTotalCompilationTime();
            pump(pool, loads, seconds);
            double compiling = (compiler.getTotalCompilationTime() - before) / 1e3;
            quiet = compiling < seconds / 20 ? quiet + 1 : 0;
        }
    }

    /** Empties the queue for the next round, and checks that it held what was put there. */
    private static void drain(XAConnectionFactory factory, String address, int count)
            throws Exception {
        try (XAConnection connection = factory.createXAConnection()) {
            Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
            MessageConsumer consumer = session.createConsumer(session.createQueue(address));
            connection.start();
            for (int left = count; left >= 0; left--) {
                Message message = consumer.receive(left > 0 ? PATIENCE : 100);
                if ((message != null) != (left > 0)) {
                    throw new IllegalStateException("a message was lost or doubled");
                }
            }
            session.commit();
        }
    }

    @Override
    public void close() throws jakarta.jms.JMSException {
        connection.close();
    }

    public static void main(String[] arguments) throws Exception {
        var factory =
                (XAConnectionFactory)
                        Class.forName(arguments[0])
                                .getConstructor(String.class)
                                .newInstance(arguments[1]);
        int threads = Integer.parseInt(arguments[3]);
        double seconds = Double.parseDouble(arguments[4]);
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        List<XaLoad> loads = new ArrayList<>();
        try {
            while (loads.size() < threads) {
                loads.add(new XaLoad(factory, arguments[2]));
            }
            loads.get(0).transact(0, threads * MESSAGES_EACH);
            warmUp(pool, loads, seconds);
            long start = System.nanoTime();
            int count = pump(pool, loads, seconds);
            double taken = (System.nanoTime() - start) / 1e9;
            System.out.println("{\"messages\": " + count + ", \"seconds\": " + taken + "}");
        } finally {
            pool.shutdown();
            for (XaLoad load : loads) {
                load.close();
            }
        }
        drain(factory, arguments[2], threads * MESSAGES_EACH);
    }
}
