package busbridge.jms;

import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.messaging.Accepted;
import org.apache.qpid.proton.amqp.messaging.Target;
import org.apache.qpid.proton.engine.Delivery;
import org.apache.qpid.proton.engine.Receiver;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.List;

/** The bridge's messages for one destination on the provider, from arrival until their commit. */
final class Lane extends BridgeLink {
    private static final int TAG_BYTES = 9;

    static final class Arrival {
        final Delivery delivery;
        final long id;
        final byte level;
        final byte[] bytes;
        final long time = System.nanoTime();

        Arrival(Delivery delivery, byte[] bytes) {
            ByteBuffer tag = ByteBuffer.wrap(delivery.getTag());
            this.delivery = delivery;
            this.id = tag.getLong();
            this.level = tag.get();
            this.bytes = bytes;
        }
    }

    final String run;
    final Address destination;

    /** How many messages to try in one transaction. Only the writer's thread uses it. */
    int batchLimit = Connector.BATCH_MESSAGES;

    private final Receiver receiver;
    private final LaneWriter writer;
    private final Deque<Arrival> arrivals = new ArrayDeque<>();

    Lane(Bridge bridge, Receiver receiver, LaneWriter writer) {
        super(bridge, receiver, receiver.getRemoteTarget().getAddress());
        this.receiver = receiver;
        this.writer = writer;
        Symbol[] capabilities = ((Target) receiver.getRemoteTarget()).getCapabilities();
        destination =
                Address.parse(
                        address,
                        capabilities != null
                                && Arrays.asList(capabilities).contains(Symbol.valueOf("topic")));
        run = (String) receiver.getRemoteProperties().get(Names.RUN);
    }

    void open(List<?> marks) {
        synchronized (bridge) {
            if (isAttached()) {
                receiver.setProperties(Collections.singletonMap(Names.MARKS, marks));
                receiver.setMaxMessageSize(UnsignedLong.valueOf(Bridge.BUFFER_BYTES));
                open();
                receiver.flow(3 * Connector.BATCH_MESSAGES);
            }
        }
    }

    @Override
    void updated(Delivery unused) {
        Delivery delivery = receiver.current();
        if (delivery != null && delivery.isAborted()) {
            fail(new IllegalStateException("the bridge aborted a delivery"));
        }
        for (;
                isAttached() && delivery != null && !delivery.isPartial();
                delivery = receiver.current()) {
            if (delivery.getTag().length != TAG_BYTES) {
                fail(new IllegalStateException("a delivery tag has no id and level"));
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
    void ended(boolean finished) {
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
                if (batch.size() >= batchLimit || bytes >= Connector.BATCH_BYTES) {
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
                arrival.delivery.disposition(Accepted.getInstance());
                arrival.delivery.settle();
                bridge.bufferedBytes -= arrival.bytes.length;
            }
            receiver.flow(count);
            bridge.notifyAll();
        }
    }

    boolean hasArrivals() {
        synchronized (bridge) {
            return !arrivals.isEmpty();
        }
    }
}
