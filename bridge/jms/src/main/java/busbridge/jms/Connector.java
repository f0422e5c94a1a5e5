package busbridge.jms;

import busbridge.common.Failures;
import busbridge.jms.amqp.AmqpLink;
import busbridge.jms.amqp.BridgeConnection;
import busbridge.jms.convert.ObjectBodies;
import busbridge.jms.provider.Provider;
import busbridge.jms.pull.PullPool;
import busbridge.jms.send.BatchWriter;
import busbridge.jms.send.IncomingLink;
import busbridge.jms.settings.Log;
import busbridge.jms.settings.Settings;
import busbridge.jms.state.StateQueue;

import org.apache.qpid.proton.engine.Link;
import org.apache.qpid.proton.engine.Receiver;
import org.apache.qpid.proton.engine.Sender;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;

import javax.jms.JMSException;
import javax.naming.NamingException;

/**
 * Joins a JMS provider to the bridge until closed. When either side fails, both are dropped and
 * joined again from what they have committed. Only pulled batches that the bridge has not answered
 * outlast its connection.
 */
public final class Connector implements Runnable, AutoCloseable {
    private static final long FIRST_RETRY_MILLIS = 100, LAST_RETRY_MILLIS = 5_000;
    private static final long STOP_MILLIS = 10_000;

    private final Settings settings;
    private final ObjectBodies objects;
    private final CountDownLatch stopping = new CountDownLatch(1), stopped = new CountDownLatch(1);
    private volatile PullPool pulls;
    private volatile BridgeConnection bridge;
    private String lastProblem;
    private long pause = FIRST_RETRY_MILLIS, triedAt = System.nanoTime();

    public Connector(Path settingsFile) throws IOException {
        settings = new Settings(settingsFile);
        objects = new ObjectBodies(settings.objectClasses);
    }

    @Override
    public void run() {
        Log.CONNECTOR.info(
                "linking bus " + settings.bus + " to the provider as " + settings.foreignBus);
        try {
            do {
                attempt();
            } while (pause());
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        } finally {
            stopped.countDown();
        }
    }

    @Override
    public void close() {
        stopping.countDown();
        disconnect(null);
        try {
            stopped.await(STOP_MILLIS, TimeUnit.MILLISECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    /** Between two attempts. False if the connector is to stop. */
    private boolean pause() throws InterruptedException {
        boolean lasted =
                TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - triedAt) > LAST_RETRY_MILLIS;
        pause = lasted ? FIRST_RETRY_MILLIS : Math.min(2 * pause, LAST_RETRY_MILLIS);
        boolean stops =
                stopping.await(
                        ThreadLocalRandom.current().nextLong(pause / 2, pause),
                        TimeUnit.MILLISECONDS);
        triedAt = System.nanoTime();
        return !stops;
    }

    private void attempt() throws InterruptedException {
        try {
            Provider provider = new Provider(settings);
            try (StateQueue state = new StateQueue(provider, settings.rememberedRequests)) {
                serve(provider, state);
            }
        } catch (NamingException | JMSException | RuntimeException | Error failure) {
            Log.CONNECTOR.log(Level.FINE, "the provider failed", failure);
            String problem = "the JMS provider failed: " + Failures.describe(failure);
            logProblem(problem);
            if (bridge == null || !bridge.isOpen()) {
                connect("", null);
            }
            disconnect(problem);
        } finally {
            disconnect(null);
            if (pulls != null) {
                pulls.close(STOP_MILLIS);
            }
        }
    }

    private void serve(Provider provider, StateQueue state)
            throws JMSException, InterruptedException {
        if (!state.acquire()) {
            // The bridge is not told: a new connection would evict the connector that has it.
            logProblem(
                    "standing by: another connector, or its unfinished transaction, holds the "
                            + "position on the state queue");
            return;
        }
        state.loadRequests();
        pulls = new PullPool(settings, provider, state, objects);
        // The position stays locked, as another connector's batches must not pass those kept here.
        while (true) {
            try (BatchWriter writer = new BatchWriter(state, provider, objects)) {
                link(state, writer);
            }
            disconnect(null);
            if (isStopping() || !pulls.keepsBatches(STOP_MILLIS) || !pause()) {
                return;
            }
            state.renew();
        }
    }

    /** Returns when the bridge is gone. */
    private void link(StateQueue state, BatchWriter writer)
            throws JMSException, InterruptedException {
        BridgeConnection current =
                connect(state.engine(), (from, link) -> accept(from, link, writer));
        if (current == null) {
            return;
        }
        pulls.connected(current);
        Log.CONNECTOR.info("connected to the provider and the bridge, as engine " + state.engine());
        lastProblem = null;
        writer.run(current);
        logProblem("lost the bridge: " + current.endReason());
    }

    private AmqpLink accept(BridgeConnection from, Link link, BatchWriter writer) {
        if (link instanceof Sender) {
            return pulls.attached(from, (Sender) link);
        }
        IncomingLink incoming = new IncomingLink(from, (Receiver) link, writer);
        writer.attached(incoming);
        return incoming;
    }

    /** The first bridge that answers, or null. */
    private BridgeConnection connect(String engine, BridgeConnection.Listener listener)
            throws InterruptedException {
        List<String> problems = new ArrayList<>();
        for (URI url : settings.urls) {
            BridgeConnection candidate = new BridgeConnection(settings, engine, listener);
            bridge = candidate;
            if (isStopping()) {
                return null;
            }
            try {
                candidate.connect(url);
                return candidate;
            } catch (IOException failure) {
                problems.add(failure.getMessage());
            }
        }
        if (listener != null) {
            logProblem(String.join("; ", problems));
        }
        return null;
    }

    private void disconnect(String error) {
        BridgeConnection current = bridge;
        if (current != null) {
            current.close(error);
        }
    }

    private boolean isStopping() {
        return stopping.getCount() == 0;
    }

    /** Logs a problem once, however long it lasts. */
    private void logProblem(String problem) {
        if (!problem.equals(lastProblem) && !isStopping()) {
            Log.CONNECTOR.warning(problem);
        }
        lastProblem = problem;
    }
}
