package busbridge.adapter;

import busbridge.client.Coordinator;
import busbridge.common.Failures;

import java.io.PrintWriter;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;

import javax.jms.JMSException;
import javax.resource.ResourceException;
import javax.resource.spi.CommException;
import javax.resource.spi.ConnectionEvent;
import javax.resource.spi.ConnectionEventListener;
import javax.resource.spi.ConnectionRequestInfo;
import javax.resource.spi.DissociatableManagedConnection;
import javax.resource.spi.LazyEnlistableManagedConnection;
import javax.resource.spi.LocalTransaction;
import javax.resource.spi.LocalTransactionException;
import javax.resource.spi.ManagedConnection;
import javax.resource.spi.ManagedConnectionMetaData;
import javax.security.auth.Subject;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * A place in a server's pool. It connects when it is needed, and again after a failure, so a pool
 * never hands out a dead connection. A handle that outlasts its transaction takes the physical
 * connection along, with its consumers and temporary queues, and brings it to the next.
 */
final class PooledConnection
        implements ManagedConnection,
                LocalTransaction,
                ManagedConnectionMetaData,
                LazyEnlistableManagedConnection,
                DissociatableManagedConnection {
    final Account account;
    private final XAResource resource;
    private final List<ConnectionEventListener> listeners = new CopyOnWriteArrayList<>();
    private final Set<Lease> handles = ConcurrentHashMap.newKeySet();
    private volatile PhysicalConnection physical;
    private PrintWriter logWriter;

    PooledConnection(Account account) {
        this.account = account;
        resource = new Resource();
    }

    /** The server keeps this one for good, whichever physical connection is behind it. */
    private final class Resource extends Coordinator {
        Resource() {
            super(null, account);
        }

        private XAResource current() {
            PhysicalConnection used = physical;
            return used != null ? used.session : new Coordinator(null, account);
        }

        @Override
        public void start(Xid xid, int flags) throws XAException {
            try {
                connected().session.start(xid, flags);
            } catch (ResourceException failure) {
                XAException unreachable = new XAException(failure.getMessage());
                unreachable.errorCode = XAException.XAER_RMFAIL;
                throw unreachable;
            }
        }

        @Override
        public void end(Xid xid, int flags) throws XAException {
            current().end(xid, flags);
        }

        @Override
        public int prepare(Xid xid) throws XAException {
            return current().prepare(xid);
        }

        @Override
        public void commit(Xid xid, boolean onePhase) throws XAException {
            current().commit(xid, onePhase);
        }

        @Override
        public void rollback(Xid xid) throws XAException {
            current().rollback(xid);
        }
    }

    private synchronized PhysicalConnection connected() throws ResourceException {
        try {
            if (physical == null) {
                physical = new PhysicalConnection(account);
            }
            return physical.repair();
        } catch (JMSException failure) {
            throw new CommException(
                    "cannot connect to the bridge: " + Failures.describe(failure), failure);
        }
    }

    private synchronized void disconnect() {
        if (physical != null) {
            physical.release();
            physical = null;
        }
    }

    boolean hasHandles() {
        return !handles.isEmpty();
    }

    @Override
    public Object getConnection(Subject subject, ConnectionRequestInfo request)
            throws ResourceException {
        Lease lease = new Lease(connected().retain(), this);
        handles.add(lease);
        if (request instanceof ConnectionRequest) {
            ((ConnectionRequest) request).served = this;
        }
        return lease;
    }

    @Override
    public synchronized void associateConnection(Object handle) throws ResourceException {
        Lease lease = (Lease) handle;
        if (physical != lease.physical) {
            if (physical != null && (hasHandles() || physical.session.isInUse())) {
                throw new ResourceException("an open connection cannot join one that is in use");
            }
            disconnect();
            physical = lease.physical.retain();
        }
        if (lease.managed != null && lease.managed != this) {
            lease.managed.handles.remove(lease);
            lease.managed.disconnect();
        }
        lease.managed = this;
        handles.add(lease);
    }

    void closed(Lease lease) {
        handles.remove(lease);
        ConnectionEvent event = new ConnectionEvent(this, ConnectionEvent.CONNECTION_CLOSED);
        event.setConnectionHandle(lease);
        listeners.forEach(listener -> listener.connectionClosed(event));
    }

    @Override
    public synchronized void dissociateConnections() {
        if (hasHandles()) {
            handles.forEach(lease -> lease.managed = null);
            handles.clear();
            disconnect();
        }
    }

    @Override
    public synchronized void cleanup() {
        dissociateConnections();
        try {
            if (physical != null) {
                physical.session.endLocal(false);
            }
        } catch (JMSException unfinished) {
            disconnect();
        }
        if (physical != null && physical.session.isInUse()) {
            disconnect();
        }
    }

    @Override
    public void destroy() {
        dissociateConnections();
        disconnect();
    }

    @Override
    public XAResource getXAResource() {
        return resource;
    }

    @Override
    public LocalTransaction getLocalTransaction() {
        return this;
    }

    @Override
    public void begin() throws ResourceException {
        connected().session.beginLocal();
    }

    @Override
    public void commit() throws ResourceException {
        endLocal(true);
    }

    @Override
    public void rollback() throws ResourceException {
        endLocal(false);
    }

    private void endLocal(boolean commit) throws ResourceException {
        try {
            physical.session.endLocal(commit);
        } catch (JMSException failure) {
            throw new LocalTransactionException(Failures.describe(failure), failure);
        }
    }

    @Override
    public void addConnectionEventListener(ConnectionEventListener listener) {
        listeners.add(listener);
    }

    @Override
    public void removeConnectionEventListener(ConnectionEventListener listener) {
        listeners.remove(listener);
    }

    @Override
    public ManagedConnectionMetaData getMetaData() {
        return this;
    }

    @Override
    public String getEISProductName() {
        return "busbridge";
    }

    @Override
    public String getEISProductVersion() {
        return "AMQP 1.0";
    }

    @Override
    public int getMaxConnections() {
        return 0;
    }

    @Override
    public String getUserName() {
        return account.user;
    }

    @Override
    public PrintWriter getLogWriter() {
        return logWriter;
    }

    @Override
    public void setLogWriter(PrintWriter logWriter) {
        this.logWriter = logWriter;
    }
}
