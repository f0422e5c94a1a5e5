package busbridge.jms.pull;

import busbridge.jms.amqp.AmqpLink;
import busbridge.jms.amqp.BridgeConnection;

import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.messaging.Accepted;
import org.apache.qpid.proton.amqp.messaging.Outcome;
import org.apache.qpid.proton.codec.ReadableBuffer;
import org.apache.qpid.proton.engine.Delivery;
import org.apache.qpid.proton.engine.Sender;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/** The link on which the bridge takes messages from one source on the provider. */
public final class PullLink extends AmqpLink {
    /** Output goes in chunks of this size, so that the bridge works while we receive. */
    private static final int CHUNK_BYTES = 256 << 10;

    final long sizeLimit;
    private final Sender sender;
    private final Deque<Delivery> unanswered = new ArrayDeque<>();
    private final List<byte[]> chunk = new ArrayList<>();
    private long chunkBytes, tags;

    public PullLink(BridgeConnection bridge, Sender sender) {
        super(bridge, sender, sender.getRemoteSource().getAddress());
        this.sender = sender;
        UnsignedLong limit = sender.getRemoteMaxMessageSize();
        sizeLimit = limit == null || limit.longValue() <= 0 ? Long.MAX_VALUE : limit.longValue();
    }

    @Override
    protected void updated(Delivery unused) {
        while (!unanswered.isEmpty() && unanswered.peek().getRemoteState() instanceof Accepted) {
            unanswered.remove().settle();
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

    /** Takes `bytes`. Only the puller's thread calls this and awaitAccepted. */
    void send(byte[] bytes) throws IOException {
        chunk.add(bytes);
        chunkBytes += bytes.length;
        if (chunkBytes >= CHUNK_BYTES) {
            sendChunk();
        }
    }

    private void sendChunk() throws IOException {
        synchronized (bridge) {
            checkAttached();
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

    /** Returns once the bridge has committed all that was sent. */
    void awaitAccepted() throws IOException, InterruptedException {
        sendChunk();
        synchronized (bridge) {
            while (!unanswered.isEmpty()) {
                checkAttached();
                if (isAnswered(unanswered.peek())) {
                    throw new IOException("the bridge did not accept a message");
                }
                bridge.wait();
            }
        }
    }

    private static boolean isAnswered(Delivery delivery) {
        return delivery.remotelySettled() || delivery.getRemoteState() instanceof Outcome;
    }

    private void checkAttached() throws IOException {
        if (!isAttached()) {
            throw new IOException("the link ended");
        }
    }
}
