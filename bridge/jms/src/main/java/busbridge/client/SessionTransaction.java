package busbridge.client;

import busbridge.client.RequestSession.Unanswered;

import java.util.concurrent.atomic.AtomicLong;

import javax.jms.JMSException;
import javax.jms.Session;
import javax.transaction.xa.XAException;

/**
 * The transaction of a transacted session, and the two ways to hand its work to the bridge.
 *
 * <p>A request inside the transaction costs a discharge and a new declare as well. So where it can,
 * the transaction gets a name and stays open, and one request from outside takes the work.
 */
final class SessionTransaction {
    /** Qpid remembers each producer and consumer that took part until the transaction ends. */
    private static final int REQUESTS_FOR_A_NAME = 256;

    private static final AtomicLong NAMES = new AtomicLong();

    final Session session;
    private final Coordinator coordinator;
    private final RequestSession inside;
    private boolean mayStayOpen;
    private boolean mustEnd; // With the next request.
    private String name; // Or null.
    private int requests; // Under that name.

    SessionTransaction(Coordinator coordinator) throws JMSException {
        this.coordinator = coordinator;
        inside = new RequestSession(coordinator.connection, true);
        session = inside.session;
        mayStayOpen = RequestSession.sendsAreAnswered(coordinator.connection);
    }

    /** Afterwards the transaction has no work, whatever the answer. */
    void request(String verb, BranchId xid, boolean resumes) throws XAException {
        if (!mayStayOpen || mustEnd || ++requests > REQUESTS_FOR_A_NAME) {
            ended();
            inside.request(verb, xid, resumes, null);
            return;
        }
        try {
            if (name == null) {
                name = Long.toString(NAMES.incrementAndGet());
                inside.nameTransaction(name);
            }
            coordinator.request(verb, xid, resumes, name);
        } catch (JMSException failure) {
            rollback();
            throw new Unanswered(false, failure);
        } catch (XAException failure) {
            rollback();
            throw failure;
        }
    }

    void commit() throws JMSException {
        ended();
        session.commit();
    }

    void rollback() {
        ended();
        inside.discard();
    }

    /** Qpid keeps the link of a closed consumer until the transaction that it was in has ended. */
    void endSoon() {
        mustEnd = true;
    }

    /** The caller knows that the transaction has no work. */
    void endIfDue() throws JMSException {
        if (mustEnd && name != null) {
            commit();
        }
        mustEnd = false;
    }

    /** From now on each request ends the transaction. */
    void neverStayOpen() {
        mayStayOpen = false;
        endSoon();
    }

    private void ended() {
        name = null;
        requests = 0;
        mustEnd = false;
    }
}
