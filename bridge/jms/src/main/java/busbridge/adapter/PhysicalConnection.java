package busbridge.adapter;

import busbridge.client.BranchSession;
import busbridge.client.Coordinator;

import java.util.concurrent.atomic.AtomicInteger;

import javax.jms.Connection;
import javax.jms.JMSException;

/** A connection to the bridge with its one session. It closes when its last holder releases it. */
final class PhysicalConnection {
    volatile Connection connection;
    volatile BranchSession session;
    private final Account account;
    private final AtomicInteger holders = new AtomicInteger(1);

    PhysicalConnection(Account account) throws JMSException {
        this.account = account;
        connect();
    }

    private void connect() throws JMSException {
        Connection opened = account.connect();
        try {
            session = new BranchSession(new Coordinator(opened, account));
            connection = opened;
        } catch (JMSException failure) {
            opened.close();
            throw failure;
        }
    }

    /** Connects again after a failure, but only once the transactions that lost work have ended. */
    synchronized PhysicalConnection repair() throws JMSException {
        try {
            connection.getClientID();
            session.session().getTransacted();
        } catch (JMSException failed) {
            if (!session.isInUse()) {
                close();
                connect();
            }
        }
        return this;
    }

    PhysicalConnection retain() {
        holders.incrementAndGet();
        return this;
    }

    void release() {
        if (holders.decrementAndGet() == 0) {
            close();
        }
    }

    private void close() {
        try {
            connection.close();
        } catch (JMSException lost) {
            // It is closed either way.
        }
    }
}
