package busbridge.jms.pull;

import busbridge.common.Threads;
import busbridge.jms.amqp.AmqpLink;
import busbridge.jms.amqp.BridgeConnection;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.convert.ObjectBodies;
import busbridge.jms.provider.Provider;
import busbridge.jms.settings.Settings;
import busbridge.jms.state.StateQueue;

import org.apache.qpid.proton.engine.Sender;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/**
 * Spreads the pulls over a bounded number of connections. The bridge never leaves a batch that had
 * credit waiting for room, so a full destination holds up no neighbour. The bridge's monitor is
 * never taken while this one is held.
 */
public final class PullPool {
    private final Settings settings;
    private final Provider provider;
    private final StateQueue state;
    private final ObjectBodies objects;
    private final List<PullSession> sessions = new ArrayList<>();
    private volatile BridgeConnection bridge;
    private boolean closed;

    public PullPool(Settings settings, Provider provider, StateQueue state, ObjectBodies objects) {
        this.settings = settings;
        this.provider = provider;
        this.state = state;
        this.objects = objects;
    }

    public AmqpLink attached(BridgeConnection bridge, Sender sender) {
        PullLink link = new PullLink(bridge, sender);
        if (link.address.equals(WireNames.INVENTORY)) {
            Inventory inventory = new Inventory(settings, provider, state.requests, pullers());
            Threads.start("inventory", () -> inventory.send(link));
        } else if (link.returnId != null) {
            Threads.start("requeue", new Requeuer(link, provider));
        } else {
            place(new Puller(link, settings, provider, state, objects), any -> true);
        }
        return link;
    }

    public void connected(BridgeConnection current) {
        bridge = current;
    }

    boolean isConnected() {
        return bridge != null && bridge.isOpen();
    }

    /** Once the bridge is gone: whether some session keeps a batch for its return. */
    public synchronized boolean keepsBatches(long millis) throws InterruptedException {
        await(() -> sessions.stream().allMatch(session -> session.keepsBatch), millis);
        return sessions.stream().anyMatch(session -> session.keepsBatch);
    }

    /** Once the bridge is gone: has every session roll back and close. */
    public synchronized void close(long millis) throws InterruptedException {
        closed = true;
        await(sessions::isEmpty, millis);
    }

    synchronized boolean isClosed() {
        return closed;
    }

    private void await(BooleanSupplier condition, long millis) throws InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
        while (!condition.getAsBoolean() && System.nanoTime() - deadline < 0) {
            TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
        }
    }

    synchronized void setKeepsBatch(PullSession session, boolean keeps) {
        session.keepsBatch = keeps;
        notifyAll();
    }

    /** To a session that keeps no batch. Its consumer is closed. */
    synchronized void move(PullSession from, Puller puller) {
        remove(from, puller);
        place(puller, session -> !session.keepsBatch);
    }

    synchronized void remove(PullSession session, Puller puller) {
        session.pullers.remove(puller);
    }

    synchronized boolean retireIfEmpty(PullSession session) {
        if (session.pullers.isEmpty()) {
            sessions.remove(session);
            notifyAll();
        }
        return session.pullers.isEmpty();
    }

    private synchronized List<Puller> pullers() {
        return sessions.stream()
                .flatMap(session -> session.pullers.stream())
                .collect(Collectors.toList());
    }

    /** A pull follows an earlier link from the same source, whose batch comes first. */
    private synchronized void place(Puller puller, Predicate<PullSession> usable) {
        boolean exclusive = puller.subscription != null && provider.subscriptionsNeedConnections();
        PullSession chosen =
                sessions.stream()
                        .filter(
                                session ->
                                        session.pullers.stream()
                                                .anyMatch(
                                                        other -> other.key().equals(puller.key())))
                        .findFirst()
                        .orElseGet(() -> exclusive ? null : sharedSession(usable));
        if (chosen != null) {
            chosen.pullers.add(puller);
            return;
        }
        PullSession session = new PullSession(this, provider, exclusive);
        session.pullers.add(puller);
        sessions.add(session);
        Threads.start("pull", session);
    }

    /** The least busy one, or null if a new one is due. */
    private PullSession sharedSession(Predicate<PullSession> usable) {
        List<PullSession> shared =
                sessions.stream()
                        .filter(session -> !session.isExclusive)
                        .collect(Collectors.toList());
        if (shared.size() < settings.pullConnections) {
            return null;
        }
        return shared.stream()
                .filter(usable)
                .min(Comparator.comparing(session -> session.pullers.size()))
                .orElse(null);
    }
}
