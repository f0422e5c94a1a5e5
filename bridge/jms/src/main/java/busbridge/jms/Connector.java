package busbridge.jms;

import org.apache.qpid.proton.engine.Link;
import org.apache.qpid.proton.engine.Receiver;
import org.apache.qpid.proton.engine.Sender;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;
import java.util.logging.Logger;

import javax.jms.JMSException;
import javax.naming.NamingException;

/**
 * Joins a JMS provider to the bridge until closed. When either side fails, both are dropped and
 * joined again from what they have committed, so recovery has one path.
 */
public final class Connector implements Runnable, AutoCloseable {
    static final Logger LOG = Logger.getLogger("busbridge.connector");
    static final int BATCH_MESSAGES = 1000, BATCH_BYTES = 2 << 20;
    private static final long FIRST_RETRY_MILLIS = 100, LAST_RETRY_MILLIS = 5_000;
    private static final long STOP_MILLIS = 10_000;

    private final Settings settings;
    private final ObjectBodies objects;
    private final CountDownLatch stopping = new CountDownLatch(1), stopped = new CountDownLatch(1);
    private final Map<String, Thread> pullers = new ConcurrentHashMap<>();
    private volatile Bridge bridge;
    private String lastProblem;

    public Connector(Path settingsFile) throws IOException {
        settings = new Settings(settingsFile);
        objects = new ObjectBodies(settings.objectClasses);
    }

    @Override
    public void run() {
        LOG.info("linking bus " + settings.bus + " to the provider as " + settings.foreignBus);
        try {
            long pause = FIRST_RETRY_MILLIS;
            do {
                long start = System.nanoTime();
                attempt();
                boolean lasted =
                        TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start)
                                > LAST_RETRY_MILLIS;
                pause = lasted ? FIRST_RETRY_MILLIS : Math.min(2 * pause, LAST_RETRY_MILLIS);
            } while (!stopping.await(
                    ThreadLocalRandom.current().nextLong(pause / 2, pause), TimeUnit.MILLISECONDS));
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        } finally {
            stopped.countDown();
        }
    }

    @Override
    public void close() {
        stopping.countDown();
        hangUp(null);
        try {
            stopped.await(STOP_MILLIS, TimeUnit.MILLISECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    static Thread spawn(String job, Runnable work) {
        Thread thread = new Thread(work, "busbridge-" + job);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    private void attempt() throws InterruptedException {
        try {
            Provider provider = new Provider(settings);
            try (StateQueue state = new StateQueue(provider, settings.rememberedRequests)) {
                serve(provider, state);
            }
        } catch (NamingException | JMSException | RuntimeException | Error failure) {
            LOG.log(Level.FINE, "the provider failed", failure);
            String problem = "the JMS provider failed: " + Failures.describe(failure);
            complain(problem);
            if (bridge == null || !bridge.isOpen()) {
                dial(null);
            }
            hangUp(problem);
        } finally {
            hangUp(null);
            for (Thread puller : pullers.values()) {
                puller.join(STOP_MILLIS);
            }
            pullers.clear();
        }
    }

    private void serve(Provider provider, StateQueue state)
            throws JMSException, InterruptedException {
        if (!state.acquire()) {
            // The bridge is not told: a new connection would evict the connector that has it.
            complain(
                    "standing by: another connector, or its unfinished transaction, holds the "
                            + "position on the state queue");
            return;
        }
        state.loadRequests();
        LaneWriter writer = new LaneWriter(state, provider, objects);
        Bridge current = dial((from, link) -> adopt(from, link, provider, writer, state.requests));
        if (current == null) {
            return;
        }
        LOG.info("connected to the provider and the bridge");
        lastProblem = null;
        writer.run(current);
        complain("lost the bridge: " + current.ending());
    }

    private BridgeLink adopt(
            Bridge from, Link link, Provider provider, LaneWriter writer, Requests requests) {
        if (link instanceof Receiver) {
            Lane lane = new Lane(from, (Receiver) link, writer);
            writer.attached(lane);
            return lane;
        }
        Pull pull = new Pull(from, (Sender) link);
        Puller puller = new Puller(pull, settings, provider, requests, objects);
        pullers.compute(
                pull.address, (address, earlier) -> spawn("pull", () -> puller.run(earlier)));
        return pull;
    }

    /** The first bridge that answers, or null. */
    private Bridge dial(Bridge.Listener listener) throws InterruptedException {
        List<String> problems = new ArrayList<>();
        for (URI url : settings.urls) {
            Bridge candidate = new Bridge(settings, listener);
            bridge = candidate;
            if (isStopping()) {
                return null;
            }
            try {
                candidate.dial(url);
                return candidate;
            } catch (IOException failure) {
                problems.add(failure.getMessage());
            }
        }
        if (listener != null) {
            complain(String.join("; ", problems));
        }
        return null;
    }

    private void hangUp(String error) {
        Bridge current = bridge;
        if (current != null) {
            current.close(error);
        }
    }

    private boolean isStopping() {
        return stopping.getCount() == 0;
    }

    /** Logs a problem once, however long it lasts. */
    private void complain(String problem) {
        if (!problem.equals(lastProblem) && !isStopping()) {
            LOG.warning(problem);
        }
        lastProblem = problem;
    }
}
