package busbridge.jms.provider;

import javax.jms.JMSException;
import javax.jms.Message;

/**
 * Keeps each sender's order within a batch of receipts. The bus can pass over a message whose
 * commit is just ending, hand out the next of that commit, and only then come back to the first. So
 * each item is held until the next message is known. Nothing is held for other providers, which may
 * drop a large message's unread body at the next receive.
 */
public final class SenderOrder<T> {
    private final boolean holds;
    private Message heldMessage;
    private T held;

    SenderOrder(Dialect dialect) {
        holds = dialect instanceof IntegrationBus;
    }

    /** Takes what was made of `message`. Returns the item whose turn it is, or null. */
    public T exchange(Message message, T item) throws JMSException {
        if (!holds || held != null && IntegrationBus.wasSentBefore(message, heldMessage)) {
            return item;
        }
        T due = held;
        heldMessage = message;
        held = item;
        return due;
    }

    /** The item that is still held at the end of the batch, or null. */
    public T last() {
        return held;
    }
}
