package busbridge.jms.provider;

import busbridge.common.Failures;
import busbridge.common.Reflection;
import busbridge.jms.settings.Log;

import javax.jms.Connection;
import javax.jms.JMSException;

/**
 * The producers of one queue. JMS cannot reach them, so this does nothing unless the messaging
 * engine is in this server.
 */
public final class Producers {
    /** The engine shares the lock to put a message, at its send or its commit. Null elsewhere. */
    private final Object lock;

    private final Object statistics;

    private Producers(Object lock, Object statistics) {
        this.lock = lock;
        this.statistics = statistics;
    }

    static Producers of(Connection connection, String queue) {
        try {
            Object handler = IntegrationBus.destinationHandler(connection, queue);
            Object store =
                    Reflection.call(
                            Reflection.call(handler, "getLocalPtoPConsumerManager"),
                            "getItemStream");
            return new Producers(
                    Reflection.call(handler, "getReallocationLockManager"),
                    Reflection.call(store, "getStatistics"));
        } catch (ReflectiveOperationException | RuntimeException failure) {
            Log.CONNECTOR.info(
                    Failures.printable(
                            "the order on '"
                                    + queue
                                    + "' is restored once its producers pause, as the connector"
                                    + " cannot make them wait: "
                                    + Failures.describe(failure)));
            return new Producers(null, null);
        }
    }

    /** Makes the puts of other threads wait, until this thread calls unblock. */
    public void block() throws JMSException {
        call(lock, "lockExclusive");
    }

    public void unblock() throws JMSException {
        call(lock, "unlockExclusive");
    }

    /** Whether a message has its place on the queue, but cannot be received yet. */
    public boolean areCommitting() throws JMSException {
        return statistics != null && (Long) call(statistics, "getAddingItemCount") > 0;
    }

    private static Object call(Object owner, String method) throws JMSException {
        try {
            return owner == null ? null : Reflection.call(owner, method);
        } catch (ReflectiveOperationException failure) {
            throw new JMSException("cannot reach the producers: " + Failures.describe(failure));
        }
    }
}
