package busbridge.jms.pull;

import busbridge.jms.amqp.AmqpLink;
import busbridge.jms.amqp.BridgeConnection;
import busbridge.jms.amqp.WireNames;

import org.apache.qpid.proton.amqp.DescribedType;
import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.messaging.Accepted;
import org.apache.qpid.proton.amqp.messaging.Outcome;
import org.apache.qpid.proton.amqp.messaging.Source;
import org.apache.qpid.proton.codec.ReadableBuffer;
import org.apache.qpid.proton.engine.Delivery;
import org.apache.qpid.proton.engine.Sender;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Map;

/** The link on which the bridge takes messages from one source on the provider. */
public final class PullLink extends AmqpLink {
    /** Output goes in chunks of this size, so that the bridge works while we receive. */
    private static final int CHUNK_BYTES = 256 << 10;

    final long sizeLimit;
    final String selector; // Null for none.

    /**
     * They name an application's durable subscription, if that is what it takes from; else null.
     */
    final String clientId, subscription;

    /** If not null, it takes nothing: the messages go to the end of their queue with this mark. */
    final Long returnId;

    final boolean unsubscribes, isClustered;
    private final Sender sender;
    private final Deque<Delivery> unanswered = new ArrayDeque<>();
    private final List<byte[]> chunk = new ArrayList<>();
    private long chunkBytes, tags;

    public PullLink(BridgeConnection bridge, Sender sender) {
        super(bridge, sender, sender.getRemoteSource().getAddress());
        this.sender = sender;
        selector = selectorOf((Source) sender.getRemoteSource());
        clientId = (String) property(WireNames.CLIENT_ID);
        subscription = (String) property(WireNames.SUBSCRIPTION);
        Number requeue = (Number) property(WireNames.REQUEUE);
        returnId = requeue == null ? null : requeue.longValue();
        unsubscribes = property(WireNames.UNSUBSCRIBE) != null;
        isClustered = property(WireNames.CLUSTERED) != null;
        UnsignedLong limit = sender.getRemoteMaxMessageSize();
        sizeLimit = limit == null || limit.longValue() <= 0 ? Long.MAX_VALUE : limit.longValue();
    }

    @Override
    protected void updated(Delivery unused) {
        while (!unanswered.isEmpty() && unanswered.peek().getRemoteState() instanceof Accepted) {
            unanswered.remove().settle();
        }
    }

    /** Answers an attach that asked for the subscription to be deleted. */
    void confirmUnsubscribed() {
        synchronized (bridge) {
            sender.setProperties(
                    Collections.singletonMap(WireNames.UNSUBSCRIBE, UnsignedLong.valueOf(1)));
            open();
        }
    }

    /** How many messages the bridge wants; 0 if it still wants none after `millis`. */
    int awaitCredit(long millis) throws InterruptedException {
        synchronized (bridge) {
            bridge.await(() -> !isAttached() || sender.getCredit() > 0, millis);
            return isAttached() ? Math.max(sender.getCredit(), 0) : 0;
        }
    }

    /** Whether the bridge has asked to be told once the source is empty. */
    boolean isDraining() {
        synchronized (bridge) {
            return sender.getDrain();
        }
    }

    /** The source was empty after the bridge had asked, and all that was sent is committed. */
    void drained() {
        synchronized (bridge) {
            if (isAttached()) {
                sender.drained();
                bridge.notifyAll();
            }
        }
    }

    /** Takes `bytes`. Only its session's thread calls this and awaitAccepted. */
    void send(byte[] bytes) {
        chunk.add(bytes);
        chunkBytes += bytes.length;
        if (chunkBytes >= CHUNK_BYTES) {
            sendChunk();
        }
    }

    /** If the link has ended, the chunk stays. */
    private void sendChunk() {
        synchronized (bridge) {
            if (!isAttached()) {
                return;
            }
            for (byte[] bytes : chunk) {
                unanswered.add(
                        sender.delivery(ByteBuffer.allocate(Long.BYTES).putLong(tags++).array()));
                sender.sendNoCopy(ReadableBuffer.ByteBufferReader.wrap(bytes));
                sender.advance();
            }
            bridge.notifyAll();
        }
        chunk.clear();
        chunkBytes = 0;
    }

    /**
     * True once the bridge has committed all that was sent. False after `millis`, or if the link
     * ends first.
     */
    boolean awaitAccepted(long millis) throws IOException, InterruptedException {
        sendChunk();
        synchronized (bridge) {
            bridge.await(() -> unanswered.isEmpty() || isRefused() || !isAttached(), millis);
            if (isRefused()) {
                throw new IOException("the bridge did not accept a message");
            }
            return unanswered.isEmpty() && chunk.isEmpty();
        }
    }

    private static String selectorOf(Source source) {
        Map<?, ?> filters = source.getFilter();
        Object filter = filters == null ? null : filters.get(Symbol.valueOf("jms-selector"));
        return filter instanceof DescribedType
                ? (String) ((DescribedType) filter).getDescribed()
                : null;
    }

    private boolean isRefused() {
        Delivery oldest = unanswered.peek();
        return oldest != null
                && !(oldest.getRemoteState() instanceof Accepted)
                && (oldest.remotelySettled() || oldest.getRemoteState() instanceof Outcome);
    }
}
