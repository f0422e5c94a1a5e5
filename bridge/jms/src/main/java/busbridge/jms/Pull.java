package busbridge.jms;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.messaging.Accepted;
import org.apache.qpid.proton.amqp.messaging.Outcome;
import org.apache.qpid.proton.amqp.messaging.Rejected;
import org.apache.qpid.proton.amqp.transport.DeliveryState;
import org.apache.qpid.proton.engine.Delivery;
import org.apache.qpid.proton.engine.Sender;

/** The link on which the bridge takes messages from one source on the provider. */
final class Pull extends BridgeLink {
    /** Output goes in runs of this many messages, so that the bridge works while we receive. */
    private static final int FLUSH_MESSAGES = 250;

    final long sizeLimit;
    private final Sender sender;
    private final List<Delivery> batch = new ArrayList<>();
    private int decided; // Deliveries at the start of the batch that have their outcome.
    private long tags;

    Pull(Bridge bridge, Sender sender) {
        super(bridge, sender, sender.getRemoteSource().getAddress());
        this.sender = sender;
        UnsignedLong limit = sender.getRemoteMaxMessageSize();
        sizeLimit = limit == null || limit.longValue() <= 0 ? Long.MAX_VALUE : limit.longValue();
    }

    @Override
    void updated(Delivery unused) {
        while (decided < batch.size()
                && (batch.get(decided).remotelySettled()
                        || batch.get(decided).getRemoteState() instanceof Outcome)) {
            decided++;
        }
    }

    /**
     * How many messages the bridge wants. It waits for at least one; 0 means that the link ended.
     */
    int awaitCredit() throws InterruptedException {
        synchronized (bridge) {
            while (isAttached() && sender.getCredit() <= 0) {
                bridge.wait();
            }
            return isAttached() ? sender.getCredit() : 0;
        }
    }

    void send(byte[] bytes) throws IOException {
        synchronized (bridge) {
            checkAttached();
            batch.add(sender.delivery(ByteBuffer.allocate(Long.BYTES).putLong(tags++).array()));
            sender.send(bytes, 0, bytes.length);
            sender.advance();
            if (batch.size() % FLUSH_MESSAGES == 0) {
                bridge.notifyAll();
            }
        }
    }

    /**
     * For each message sent since the last call: null if it was accepted, else why it was
     * rejected.
     */
    List<String> awaitOutcomes() throws IOException, InterruptedException {
        synchronized (bridge) {
            bridge.notifyAll();
            while (decided < batch.size()) {
                checkAttached();
                bridge.wait();
            }
            List<String> refusals = new ArrayList<>();
            for (Delivery delivery : batch) {
                refusals.add(refusal(delivery.getRemoteState()));
                if (isAttached()) {
                    delivery.settle();
                }
            }
            batch.clear();
            decided = 0;
            return refusals;
        }
    }

    private static String refusal(DeliveryState outcome) throws IOException {
        if (outcome instanceof Rejected) {
            return Bridge.describe(((Rejected) outcome).getError(), "the bridge rejected it");
        }
        if (!(outcome instanceof Accepted)) {
            throw new IOException("the bridge gave a message back");
        }
        return null;
    }

    private void checkAttached() throws IOException {
        if (!isAttached()) {
            throw new IOException("the link ended");
        }
    }
}
