package busbridge.jms.send;

import busbridge.common.Address;
import busbridge.jms.amqp.AmqpLink;
import busbridge.jms.amqp.BridgeConnection;
import busbridge.jms.amqp.WireNames;

import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.messaging.Accepted;
import org.apache.qpid.proton.amqp.messaging.Modified;
import org.apache.qpid.proton.amqp.messaging.Target;
import org.apache.qpid.proton.amqp.transport.AmqpError;
import org.apache.qpid.proton.amqp.transport.DeliveryState;
import org.apache.qpid.proton.engine.Delivery;
import org.apache.qpid.proton.engine.Receiver;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.List;

/**
 * The link from one transmission queue. It keeps each message until the provider has committed it.
 */
public final class IncomingLink extends AmqpLink {
    static final int BATCH_MESSAGES = 1000;
    private static final int BATCH_BYTES = 2 << 20, TAG_BYTES = 9;

    static final class Arrival {
        final Delivery delivery;
        final long id;
        final byte priority;
        final byte[] bytes;
        final long time = System.nanoTime();
        String providerId; // Null until it is sent, and if it is set aside.

        Arrival(Delivery delivery, byte[] bytes) {
            ByteBuffer tag = ByteBuffer.wrap(delivery.getTag());
            this.delivery = delivery;
            this.id = tag.getLong();
            this.priority = tag.get();
            this.bytes = bytes;
        }
    }

    final String incarnation;
    final Address destination;

    /** How many messages to try in one transaction. Only the writer's thread uses it. */
    int batchLimit = BATCH_MESSAGES;

    private final boolean reportsIds;
    private final Receiver receiver;
    private final BatchWriter writer;
    private final Deque<Arrival> arrivals = new ArrayDeque<>();

    public IncomingLink(BridgeConnection bridge, Receiver receiver, BatchWriter writer) {
        super(bridge, receiver, receiver.getRemoteTarget().getAddress());
        this.receiver = receiver;
        this.writer = writer;
        Symbol[] capabilities = ((Target) receiver.getRemoteTarget()).getCapabilities();
        destination =
                Address.parse(
                        address,
                        capabilities != null
                                && Arrays.asList(capabilities).contains(Symbol.valueOf("topic")));
        incarnation = (String) property(WireNames.INCARNATION);
        reportsIds = property(WireNames.REPORT_IDS) != null;
    }

    void open(List<?> marks, long sizeLimit) {
        synchronized (bridge) {
            if (isAttached()) {
                receiver.setProperties(Collections.singletonMap(WireNames.MARKS, marks));
                receiver.setMaxMessageSize(UnsignedLong.valueOf(sizeLimit));
                open();
                receiver.flow(3 * BATCH_MESSAGES);
            }
        }
    }

    @Override
    protected void updated(Delivery unused) {
        Delivery delivery = receiver.current();
        if (delivery != null && delivery.isAborted()) {
            fail(AmqpError.INTERNAL_ERROR, "the bridge aborted a delivery");
        }
        for (;
                isAttached() && delivery != null && !delivery.isPartial();
                delivery = receiver.current()) {
            if (delivery.getTag().length != TAG_BYTES) {
                fail(AmqpError.INTERNAL_ERROR, "a delivery tag has no id and priority");
                return;
            }
            byte[] bytes = new byte[delivery.available()];
            receiver.recv(bytes, 0, bytes.length);
            receiver.advance();
            arrivals.add(new Arrival(delivery, bytes));
            bridge.bufferedBytes += bytes.length;
            writer.ready(this);
        }
    }

    @Override
    protected void ended(boolean finished) {
        arrivals.forEach(arrival -> bridge.bufferedBytes -= arrival.bytes.length);
        arrivals.clear();
        writer.detached(this, finished);
    }

    /** The oldest arrivals, which stay here until accepted. */
    List<Arrival> nextBatch() {
        List<Arrival> batch = new ArrayList<>();
        long bytes = 0;
        synchronized (bridge) {
            for (Arrival arrival : arrivals) {
                batch.add(arrival);
                bytes += arrival.bytes.length;
                if (batch.size() >= batchLimit || bytes >= BATCH_BYTES) {
                    break;
                }
            }
        }
        return batch;
    }

    void accept(int count) {
        synchronized (bridge) {
            if (!isAttached()) {
                return;
            }
            for (int i = 0; i < count; i++) {
                Arrival arrival = arrivals.remove();
                arrival.delivery.disposition(outcome(arrival));
                arrival.delivery.settle();
                bridge.bufferedBytes -= arrival.bytes.length;
            }
            receiver.flow(count);
            bridge.notifyAll();
        }
    }

    /** `accepted` has no fields, so the provider's id travels in `modified`. */
    private DeliveryState outcome(Arrival arrival) {
        if (!reportsIds || arrival.providerId == null) {
            return Accepted.getInstance();
        }
        Modified taken = new Modified();
        taken.setMessageAnnotations(Collections.singletonMap(WireNames.ID, arrival.providerId));
        return taken;
    }

    boolean hasArrivals() {
        synchronized (bridge) {
            return !arrivals.isEmpty();
        }
    }
}
