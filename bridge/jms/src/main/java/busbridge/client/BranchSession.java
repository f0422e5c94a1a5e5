package busbridge.client;

import static busbridge.client.RequestSession.failure;

import busbridge.client.RequestSession.Unanswered;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;

import javax.jms.JMSException;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TransactionInProgressException;
import javax.jms.TransactionRolledBackException;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * A transacted session whose work goes to XA branches.
 *
 * <p>Starting and ending a branch costs no round trip: its work stays in the session's transaction
 * until it is prepared. Only if other work comes first is it handed to the bridge as suspended.
 */
public final class BranchSession implements XAResource {
    /** One that is started and not yet prepared. */
    private static final class Branch {
        final BranchId xid;
        Thread thread;
        boolean suspended; // The bridge holds some of its work.
        String failure; // Why it can only roll back.

        Branch(BranchId xid) {
            this.xid = xid;
        }
    }

    private final Coordinator coordinator;
    private final SessionTransaction transaction;
    private final Map<BranchId, Branch> branches = new HashMap<>();
    private MessageProducer anonymousProducer;
    private Branch active;
    private Branch owner; // Of the work in the session's transaction.
    private int receives; // Under way, so their work may not be counted yet.
    private boolean localWork; // That work belongs to no branch. The next one to start takes it.
    private boolean localTransaction; // A container has begun one.
    private Thread timedOut; // Its branch was ended under it, so its work must not commit alone.

    public BranchSession(Coordinator coordinator) throws JMSException {
        this.coordinator = coordinator;
        transaction = new SessionTransaction(coordinator);
    }

    /** Whoever sends or receives on it does so through the methods below. */
    public Session session() {
        return transaction.session;
    }

    /** One that lasts as long as the session, to spare each short-lived context two round trips. */
    synchronized MessageProducer anonymousProducer() throws JMSException {
        if (anonymousProducer == null) {
            anonymousProducer = session().createProducer(null);
        }
        return anonymousProducer;
    }

    /** With `alone`, work outside a transaction is committed at once. */
    public synchronized <T> T send(Callable<T> call, boolean alone) throws Exception {
        beforeWork();
        T result = attempt(call, alone);
        afterWork(alone);
        return result;
    }

    /** The same for a call that may wait, and gives null if it took no message. */
    public <T> T receive(Callable<T> call, boolean alone) throws Exception {
        synchronized (this) {
            beforeWork();
            receives++;
        }
        try {
            T result = attempt(call, alone);
            if (result != null) {
                afterWork(alone);
            }
            return result;
        } finally {
            synchronized (this) {
                receives--;
                endTransactionIfDue();
            }
        }
    }

    synchronized void consumerClosed() {
        transaction.endSoon();
        endTransactionIfDue();
    }

    /** A listener's message is in the transaction before we hear of it. */
    synchronized void beforeListener() {
        transaction.neverStayOpen();
        endTransactionIfDue();
    }

    private void endTransactionIfDue() {
        try {
            if (receives == 0 && owner == null && !localWork) {
                transaction.endIfDue();
            }
        } catch (JMSException lost) {
            // It had no work, and the next call reports the failed connection.
        }
    }

    private <T> T attempt(Callable<T> call, boolean alone) throws Exception {
        try {
            return call.call();
        } catch (Exception failure) {
            afterFailure(alone);
            throw failure;
        }
    }

    private synchronized void beforeWork() throws JMSException {
        if (timedOut == Thread.currentThread()) {
            throw new TransactionRolledBackException("the transaction manager has rolled back");
        }
        if (owner != null && owner != active) {
            suspend();
        }
    }

    synchronized void afterWork(boolean alone) throws JMSException {
        if (timedOut == Thread.currentThread()) {
            transaction.rollback();
            beforeWork();
        } else if (active != null) {
            owner = active;
        } else if (alone && !localTransaction) {
            transaction.commit();
        } else {
            localWork = true;
        }
    }

    /** A call may fail after its work, as for a message whose body has the wrong type. */
    private synchronized void afterFailure(boolean alone) throws JMSException {
        if (alone && !inTransaction()) {
            transaction.rollback();
        } else {
            afterWork(false);
        }
    }

    private void suspend() {
        Branch branch = owner;
        owner = null;
        try {
            transaction.request("suspend", branch.xid, branch.suspended);
        } catch (XAException failure) {
            branch.failure = failure.getMessage();
        }
        branch.suspended = true;
    }

    /** Whether a transaction manager or a container decides about work done now. */
    public synchronized boolean inTransaction() {
        return active != null || localTransaction;
    }

    /** Whether any transaction depends on this very session. */
    public synchronized boolean isInUse() {
        return localTransaction || localWork || !branches.isEmpty();
    }

    public synchronized void beginLocal() {
        localTransaction = true;
        timedOut = null;
    }

    /** Commits or rolls back the work that belongs to no branch. */
    public synchronized void endLocal(boolean commit) throws JMSException {
        if (active != null) {
            throw new TransactionInProgressException("the session is in an XA transaction");
        }
        boolean work = localWork;
        localWork = localTransaction = false;
        timedOut = null;
        if (work && commit) {
            transaction.commit();
        } else if (work) {
            transaction.rollback();
        }
    }

    /** Its branches can still be prepared, as long as the connection lasts. */
    public void close() throws JMSException {
        synchronized (this) {
            if (owner != null) {
                suspend();
            }
        }
        session().close();
    }

    @Override
    public synchronized void start(Xid xid, int flags) throws XAException {
        BranchId id = BranchId.of(xid);
        if (active != null) {
            throw failure(XAException.XAER_PROTO, "the session is in a branch already");
        }
        if ((flags & (TMJOIN | TMRESUME)) == 0
                && branches.putIfAbsent(id, new Branch(id)) != null) {
            throw failure(XAException.XAER_DUPID, "a branch with this XID is started already");
        }
        active = find(id);
        active.thread = Thread.currentThread();
        timedOut = null;
        if (localWork) {
            owner = active;
            localWork = false;
        }
    }

    private Branch find(BranchId id) throws XAException {
        Branch branch = branches.get(id);
        if (branch == null) {
            throw failure(XAException.XAER_NOTA, "this session has no branch with that XID");
        }
        return branch;
    }

    @Override
    public synchronized void end(Xid xid, int flags) throws XAException {
        Branch branch = find(BranchId.of(xid));
        if (flags == TMFAIL) {
            branch.failure = "the branch was ended as failed";
        }
        if (branch == active) {
            active = null;
            timedOut =
                    flags == TMFAIL && branch.thread != Thread.currentThread()
                            ? branch.thread
                            : null;
        }
    }

    /** False if the branch did no work, and so is over. */
    private synchronized boolean submit(String verb, BranchId id) throws XAException {
        Branch branch = find(id);
        if (branch == active) {
            throw failure(XAException.XAER_PROTO, "the branch has not been ended");
        }
        if (branch.failure != null) {
            discard(id);
            throw failure(XAException.XA_RBROLLBACK, branch.failure);
        }
        branches.remove(id);
        try {
            if (branch == owner) {
                owner = null;
                transaction.request(verb, id, branch.suspended);
            } else if (branch.suspended) {
                coordinator.request(verb, id, true, null);
            } else {
                return false;
            }
            return true;
        } catch (Unanswered lost) {
            throw lost.sent ? lost : failure(XAException.XA_RBCOMMFAIL, lost.getMessage());
        }
    }

    /** False if it is not one of this session's unprepared branches. */
    private synchronized boolean discard(BranchId id) throws XAException {
        if (!branches.containsKey(id)) {
            return false;
        }
        end(id, TMFAIL);
        Branch branch = branches.remove(id);
        if (branch == owner) {
            owner = null;
            transaction.rollback();
        }
        try {
            if (branch.suspended) {
                coordinator.request("rollback", id, false, null);
            }
        } catch (XAException gone) {
            // Suspended work ends with its connection.
        }
        return true;
    }

    @Override
    public int prepare(Xid xid) throws XAException {
        try {
            return submit("prepare", BranchId.of(xid)) ? XA_OK : XA_RDONLY;
        } catch (Unanswered lost) {
            // It may be prepared, so only the bridge's word makes it rolled back.
            try {
                coordinator.rollback(xid);
            } catch (XAException refusal) {
                if (refusal.errorCode != XAException.XAER_NOTA) {
                    throw lost;
                }
            }
            throw failure(XAException.XA_RBCOMMFAIL, lost.getMessage());
        }
    }

    @Override
    public void commit(Xid xid, boolean onePhase) throws XAException {
        if (onePhase) {
            submit("commit-one-phase", BranchId.of(xid));
        } else {
            coordinator.commit(xid, false);
        }
    }

    @Override
    public void rollback(Xid xid) throws XAException {
        if (!discard(BranchId.of(xid))) {
            coordinator.rollback(xid);
        }
    }

    @Override
    public void forget(Xid xid) throws XAException {
        coordinator.forget(xid);
    }

    @Override
    public Xid[] recover(int flags) throws XAException {
        return coordinator.recover(flags);
    }

    /** Each session has branches of its own, as work cannot move between them. */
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
