package busbridge.adapter;

import busbridge.common.Failures;

import javax.jms.IllegalStateException;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.resource.ResourceException;
import javax.resource.spi.ConnectionManager;
import javax.resource.spi.LazyAssociatableConnectionManager;
import javax.resource.spi.LazyEnlistableConnectionManager;

/** The use of a physical connection, which is what the server knows as a connection handle. */
final class Lease {
    final PhysicalConnection physical;
    volatile PooledConnection managed; // Null while the server has dissociated it.
    private ManagedFactory factory;
    private ConnectionManager manager;
    private ConnectionRequest request;

    Lease(PhysicalConnection physical, PooledConnection managed) {
        this.physical = physical;
        this.managed = managed;
    }

    static Lease allocate(
            ManagedFactory factory, ConnectionManager manager, String user, String password)
            throws JMSException {
        ConnectionRequest request = new ConnectionRequest(user, password, false);
        try {
            Lease lease = (Lease) manager.allocateConnection(factory, request);
            lease.factory = factory;
            lease.manager = manager;
            lease.request = request;
            return lease;
        } catch (ResourceException failure) {
            throw translate(failure);
        }
    }

    Lease another() throws JMSException {
        return allocate(factory, manager, request.user, request.password);
    }

    private static JMSException translate(ResourceException failure) {
        String text = Failures.describe(failure);
        JMSException translated =
                Failures.causes(failure).stream().anyMatch(JMSSecurityException.class::isInstance)
                        ? new JMSSecurityException(text)
                        : new JMSException(text);
        translated.initCause(failure);
        return translated;
    }

    /** Joins the thread's transaction, if it has one. */
    void enlist() throws JMSException {
        try {
            if (managed == null && manager instanceof LazyAssociatableConnectionManager) {
                ((LazyAssociatableConnectionManager) manager)
                        .associateConnection(
                                this,
                                factory,
                                new ConnectionRequest(request.user, request.password, true));
            }
            if (managed == null) {
                throw new IllegalStateException("the server has taken the connection back");
            }
            if (manager instanceof LazyEnlistableConnectionManager) {
                ((LazyEnlistableConnectionManager) manager).lazyEnlist(managed);
            }
        } catch (ResourceException failure) {
            throw translate(failure);
        }
    }

    void close() {
        PooledConnection last = managed;
        if (last != null) {
            last.closed(this);
        } else if (manager instanceof LazyAssociatableConnectionManager) {
            ((LazyAssociatableConnectionManager) manager).inactiveConnectionClosed(this, factory);
        }
        physical.release();
    }
}
