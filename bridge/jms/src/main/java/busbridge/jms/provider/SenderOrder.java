package busbridge.jms.provider;

import javax.jms.JMSException;
import javax.jms.Message;

/**
 * Keeps each sender's order within a batch of receipts. The bus can pass over a message whose
 * commit is just ending, hand out the next of that commit, and only then come back to the first. So
 * each item is held until the next message is known.
 */
public final class SenderOrder<T> {
    private final Dialect dialect;
    private Message heldMessage;
    private T held;

    SenderOrder(Dialect dialect) {
        this.dialect = dialect;
    }

    /** Takes what was made of `message`. Returns the item whose turn it is; null the first time. */
    public T exchange(Message message, T item) throws JMSException {
        if (held != null && dialect.wasSentBefore(message, heldMessage)) {
            return item;
        }
        T due = held;
        heldMessage = message;
        held = item;
        return due;
    }

    /** The item that ends the batch; null if there was none. */
    public T last() {
        return held;
    }
}
