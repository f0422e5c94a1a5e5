package busbridge.jms;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

import javax.jms.JMSException;

/**
 * Commits the lanes' messages to the provider. Lanes take turns, one to a transaction, so that a
 * failure is known to be that lane's and holds up no other.
 */
final class LaneWriter {
    private static final long RENEW_MILLIS = 5_000;

    private final StateQueue state;
    private final Provider provider;
    private final ObjectBodies objects;
    private JmsSender sender;
    private final Map<String, Lane> lanes = new HashMap<>();
    // Filled by the bridge's reading thread, and guarded by the bridge's monitor.
    private final Deque<Runnable> changes = new ArrayDeque<>();
    private final Set<Lane> ready = new LinkedHashSet<>();

    LaneWriter(StateQueue state, Provider provider, ObjectBodies objects) throws JMSException {
        this.state = state;
        this.provider = provider;
        this.objects = objects;
        sender = newSender();
    }

    /** Answered between transactions, when all that an older link brought is in the marks. */
    void attached(Lane lane) {
        changes.add(
                () -> {
                    Lane older = lanes.put(lane.address, lane);
                    if (older != null) {
                        older.fail(new IllegalStateException("a newer link took over this lane"));
                    }
                    lane.open(state.marks().of(lane.address));
                });
    }

    void detached(Lane lane, boolean finished) {
        changes.add(
                () -> {
                    if (lanes.remove(lane.address, lane) && finished) {
                        state.forget(lane.address);
                    }
                });
    }

    void ready(Lane lane) {
        ready.add(lane);
    }

    /** Returns when the bridge is gone, and throws when the provider is. */
    void run(Bridge bridge) throws JMSException, InterruptedException {
        while (bridge.isOpen()) {
            if (!bridge.await(
                    () -> !changes.isEmpty() || !ready.isEmpty() || !bridge.isOpen(),
                    RENEW_MILLIS)) {
                sender.closeProducers();
                state.renew();
                continue;
            }
            Lane lane = nextLane(bridge);
            if (lane != null) {
                write(lane);
                synchronized (bridge) {
                    if (lane.hasArrivals()) {
                        ready.add(lane);
                    }
                }
            }
        }
    }

    private JmsSender newSender() throws JMSException {
        return new JmsSender(provider, state.session(), state.requests, objects);
    }

    private Lane nextLane(Bridge bridge) {
        synchronized (bridge) {
            while (!changes.isEmpty()) {
                changes.remove().run();
            }
            Lane lane = ready.isEmpty() ? null : ready.iterator().next();
            ready.remove(lane);
            return lane;
        }
    }

    /** A provider may report a bad message only at the commit, so failed batches are halved. */
    private void write(Lane lane) throws JMSException {
        List<Lane.Arrival> batch = lane.nextBatch();
        if (batch.isEmpty()) {
            return;
        }
        Exception failure = transact(lane, batch, null);
        if (failure == null) {
            lane.batchLimit = Math.min(2 * lane.batchLimit, Connector.BATCH_MESSAGES);
        } else if (batch.size() > 1) {
            lane.batchLimit = batch.size() / 2;
        } else {
            if (Failures.isPermanent(failure)) {
                failure = transact(lane, batch, failure);
            }
            if (failure != null) {
                lane.fail(failure);
            }
        }
    }

    /**
     * Sends the batch, or with a `refusal` sets it aside, and accepts it once committed. Returns
     * why it was not committed, or null.
     */
    private Exception transact(Lane lane, List<Lane.Arrival> batch, Exception refusal)
            throws JMSException {
        List<Request> requests = new ArrayList<>();
        try {
            for (Lane.Arrival arrival : batch) {
                if (refusal == null) {
                    sender.send(lane, arrival, requests);
                } else {
                    sender.setAside(lane, arrival, refusal, requests);
                }
            }
            state.commit(state.marks().after(lane, batch), requests);
        } catch (JMSException | RuntimeException failure) {
            boolean committed = state.recover();
            sender = newSender();
            if (!committed) {
                requests.forEach(state.requests::remove);
                return failure;
            }
            lane.accept(batch.size());
            return null;
        }
        lane.accept(batch.size());
        if (!state.reclaim()) {
            throw new JMSException("the provider undid a commit");
        }
        return null;
    }
}
