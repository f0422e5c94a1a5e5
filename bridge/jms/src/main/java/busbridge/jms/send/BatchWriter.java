package busbridge.jms.send;

import busbridge.common.Failures;
import busbridge.jms.amqp.BridgeConnection;
import busbridge.jms.convert.ObjectBodies;
import busbridge.jms.provider.Provider;
import busbridge.jms.provider.ProviderErrors;
import busbridge.jms.state.Request;
import busbridge.jms.state.StateQueue;

import org.apache.qpid.proton.amqp.transport.AmqpError;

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
 * Commits the incoming links' messages to the provider. A transaction serves one link, so a failure
 * is known to be that link's and holds up no other.
 */
public final class BatchWriter implements AutoCloseable {
    private static final long RENEW_MILLIS = 5_000;

    private final StateQueue state;
    private final Provider provider;
    private final ObjectBodies objects;
    private JmsSender sender;
    private final Map<String, IncomingLink> links = new HashMap<>();

    /**
     * For an address's next attach, so that the bridge keeps a message that the provider cannot.
     */
    private final Map<String, Long> sizeLimits = new HashMap<>();

    // Filled by the bridge's reading thread, and guarded by the bridge's monitor.
    private final Deque<Runnable> changes = new ArrayDeque<>();
    private final Set<IncomingLink> ready = new LinkedHashSet<>();

    public BatchWriter(StateQueue state, Provider provider, ObjectBodies objects)
            throws JMSException {
        this.state = state;
        this.provider = provider;
        this.objects = objects;
        sender = newSender();
    }

    /** The attach is answered between transactions, when the marks cover all that was committed. */
    public void attached(IncomingLink link) {
        changes.add(
                () -> {
                    IncomingLink older = links.put(link.address, link);
                    if (older != null) {
                        older.fail(AmqpError.INTERNAL_ERROR, "a newer link took over this address");
                    }
                    Long limit = sizeLimits.remove(link.address);
                    link.open(
                            state.marks().of(link.address),
                            limit == null ? BridgeConnection.BUFFER_BYTES : limit);
                });
    }

    void detached(IncomingLink link, boolean finished) {
        changes.add(
                () -> {
                    if (links.remove(link.address, link) && finished) {
                        state.forget(link.address);
                    }
                });
    }

    void ready(IncomingLink link) {
        ready.add(link);
    }

    /** Returns when the bridge is gone, and throws when the provider is. */
    public void run(BridgeConnection bridge) throws JMSException, InterruptedException {
        while (bridge.isOpen()) {
            if (!bridge.await(
                    () -> !changes.isEmpty() || !ready.isEmpty() || !bridge.isOpen(),
                    RENEW_MILLIS)) {
                sender.closeProducers();
                state.renew();
                continue;
            }
            IncomingLink link = nextLink(bridge);
            if (link != null) {
                write(link);
                synchronized (bridge) {
                    if (link.hasArrivals()) {
                        ready.add(link);
                    }
                }
            }
        }
    }

    @Override
    public void close() {
        sender.close();
    }

    private JmsSender newSender() throws JMSException {
        return new JmsSender(provider, state.session(), state.requests, objects);
    }

    private IncomingLink nextLink(BridgeConnection bridge) {
        synchronized (bridge) {
            while (!changes.isEmpty()) {
                changes.remove().run();
            }
            IncomingLink link = ready.isEmpty() ? null : ready.iterator().next();
            ready.remove(link);
            return link;
        }
    }

    /** A provider may report a bad message only at the commit, so failed batches are halved. */
    private void write(IncomingLink link) throws JMSException {
        List<IncomingLink.Arrival> batch = link.nextBatch();
        if (batch.isEmpty()) {
            return;
        }
        Exception failure = transact(link, batch, null);
        if (failure == null) {
            link.batchLimit = Math.min(2 * link.batchLimit, IncomingLink.BATCH_MESSAGES);
        } else if (batch.size() > 1) {
            link.batchLimit = batch.size() / 2;
        } else {
            if (ProviderErrors.isPermanent(failure)) {
                failure = transact(link, batch, failure);
            }
            if (failure != null) {
                if (ProviderErrors.isTooBig(failure)) {
                    sizeLimits.put(link.address, batch.get(0).bytes.length - 1L);
                }
                link.fail(ProviderErrors.condition(failure), Failures.describe(failure));
            }
        }
    }

    /**
     * Sends the batch, or with a `refusal` sets it aside, and accepts it once committed. Returns
     * why it was not committed, or null.
     */
    private Exception transact(
            IncomingLink link, List<IncomingLink.Arrival> batch, Exception refusal)
            throws JMSException {
        List<Request> requests = new ArrayList<>();
        Map<Byte, Long> lastIds = new HashMap<>();
        try {
            for (IncomingLink.Arrival arrival : batch) {
                lastIds.put(arrival.priority, arrival.id);
                if (refusal == null) {
                    sender.send(link, arrival, requests);
                } else {
                    sender.setAside(link, arrival, refusal, requests);
                }
            }
            state.commit(state.marks().after(link.address, link.incarnation, lastIds), requests);
        } catch (JMSException | RuntimeException failure) {
            boolean committed = state.recover();
            sender = newSender();
            if (!committed) {
                requests.forEach(state.requests::remove);
                return failure;
            }
            link.accept(batch.size());
            return null;
        }
        link.accept(batch.size());
        if (!state.reclaim()) {
            throw new JMSException("the provider undid a commit");
        }
        return null;
    }
}
