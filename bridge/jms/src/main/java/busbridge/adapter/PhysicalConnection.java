package busbridge.adapter;

import busbridge.client.BranchSession;
import busbridge.client.Coordinator;

import java.util.concurrent.atomic.AtomicInteger;

import javax.jms.Connection;
import javax.jms.JMSException;

/** A connection to the bridge with its one session. It closes when its last holder releases it. */
final class PhysicalConnection {
    final Connection connection;
    final BranchSession session;
    private final AtomicInteger holders = new AtomicInteger(1);

    PhysicalConnection(Account account) throws JMSException {
        connection = account.connect();
        try {
            session = new BranchSession(new Coordinator(connection, account));
        } catch (JMSException failure) {
            connection.close();
            throw failure;
        }
    }

    PhysicalConnection retain() {
        holders.incrementAndGet();
        return this;
    }

    void release() {
        try {
            if (holders.decrementAndGet() == 0) {
                connection.close();
            }
        } catch (JMSException lost) {
            // It is closed either way.
        }
    }

    boolean hasFailed() {
        try {
            connection.getClientID();
            session.session().getTransacted();
            return false;
        } catch (JMSException failure) {
            return true;
        }
    }
}
