package busbridge.client;

import busbridge.client.RequestSession.Unanswered;

import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;

import javax.jms.Connection;
import javax.jms.JMSException;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * Finishes branches that the bridge holds, by their XID. It makes a new connection when its own has
 * failed, so a transaction manager may go on retrying with it. Safe for any thread.
 */
public class Coordinator implements XAResource {
    /** Makes connections as the user whose branches these are. */
    public interface Connector {
        Connection connect() throws JMSException;
    }

    final Connection connection;
    private final Connector connector;
    private final Deque<RequestSession> idle = new ConcurrentLinkedDeque<>();

    /** `connection` is borrowed. It is null for recovery, which then connects for each call. */
    public Coordinator(Connection connection, Connector connector) {
        this.connection = connection;
        this.connector = connector;
    }

    private static RequestSession newSession(Connection connection) throws JMSException {
        return new RequestSession(connection, !RequestSession.sendsAreAnswered(connection));
    }

    /** On its own connection only, as suspended work belongs to that. */
    void request(String verb, BranchId xid, boolean resumes, String transaction)
            throws XAException {
        RequestSession session = idle.poll();
        try {
            session = session != null ? session : newSession(connection);
        } catch (JMSException failure) {
            throw new Unanswered(false, failure);
        }
        try {
            session.request(verb, xid, resumes, transaction);
        } finally {
            idle.push(session);
        }
    }

    private void complete(String verb, Xid xid) throws XAException {
        BranchId id = BranchId.of(xid);
        boolean repeats = false;
        if (connection != null) {
            try {
                request(verb, id, false, null);
                return;
            } catch (Unanswered failure) {
                repeats = failure.sent;
            }
        }
        try (Connection fresh = connector.connect()) {
            newSession(fresh).request(verb, id, false, null);
        } catch (JMSException failure) {
            throw new Unanswered(repeats, failure);
        } catch (XAException refusal) {
            if (!repeats || refusal.errorCode != XAException.XAER_NOTA) {
                throw refusal;
            }
        }
    }

    private static XAException unknown() {
        return RequestSession.failure(
                XAException.XAER_NOTA, "this resource has no active branch with that XID");
    }

    @Override
    public void commit(Xid xid, boolean onePhase) throws XAException {
        if (onePhase) {
            throw unknown();
        }
        complete("commit", xid);
    }

    @Override
    public void rollback(Xid xid) throws XAException {
        complete("rollback", xid);
    }

    @Override
    public void forget(Xid xid) throws XAException {
        complete("forget", xid);
    }

    /** The first call of a scan gives all. */
    @Override
    public Xid[] recover(int flags) throws XAException {
        if ((flags & TMSTARTRSCAN) == 0) {
            return new Xid[0];
        }
        try (Connection fresh = connector.connect()) {
            return RequestSession.recover(fresh);
        } catch (JMSException failure) {
            throw new Unanswered(false, failure);
        }
    }

    @Override
    public void start(Xid xid, int flags) throws XAException {
        throw RequestSession.failure(XAException.XAER_PROTO, "this resource is for recovery");
    }

    @Override
    public void end(Xid xid, int flags) throws XAException {
        throw unknown();
    }

    @Override
    public int prepare(Xid xid) throws XAException {
        throw unknown();
    }

    @Override
    public boolean isSameRM(XAResource other) {
        return other == this;
    }

    @Override
    public int getTransactionTimeout() {
        return 0;
    }

    @Override
    public boolean setTransactionTimeout(int seconds) {
        return false;
    }
}
