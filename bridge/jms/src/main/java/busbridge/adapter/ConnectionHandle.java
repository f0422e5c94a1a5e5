package busbridge.adapter;

import busbridge.client.BranchSession;
import busbridge.client.Proxies;
import busbridge.client.SessionHandle;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;

import javax.jms.Connection;
import javax.jms.IllegalStateException;
import javax.jms.JMSException;
import javax.jms.QueueConnection;
import javax.jms.QueueSession;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TemporaryTopic;
import javax.jms.TopicConnection;
import javax.jms.TopicSession;

/** An application's Connection. Each session that is open at the same time has its own lease. */
final class ConnectionHandle implements InvocationHandler {
    private final List<Lease> leases = new ArrayList<>();
    private final List<LeasedSession> sessions = new ArrayList<>();

    /** Weak, as Qpid holds each one until it is deleted. */
    private final Set<Object> temporaries =
            Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

    private final String clientId;

    ConnectionHandle(Lease lease, String clientId) {
        leases.add(lease);
        this.clientId = clientId;
    }

    Connection proxy() {
        return (Connection) Proxies.create(this, QueueConnection.class, TopicConnection.class);
    }

    @Override
    public synchronized Object invoke(Object proxy, Method method, Object[] arguments)
            throws JMSException {
        if (method.getName().equals("close")) {
            close();
            return null;
        }
        if (leases.isEmpty()) {
            throw new IllegalStateException("the connection is closed");
        }
        if (Session.class.isAssignableFrom(method.getReturnType())) {
            return Proxies.create(
                    createSession(modeOf(arguments)), QueueSession.class, TopicSession.class);
        }
        switch (method.getName()) {
            case "start":
            case "getExceptionListener":
                return null;
            case "getClientID":
                return clientId;
            case "getMetaData":
                return leases.get(0).physical.connection.getMetaData();
            default:
                throw forbidden(method.getName());
        }
    }

    private static IllegalStateException forbidden(String method) {
        return new IllegalStateException(method + " is not allowed in an application server");
    }

    private static int modeOf(Object[] arguments) {
        if (arguments == null) {
            return Session.AUTO_ACKNOWLEDGE;
        }
        if (arguments.length == 1) {
            return (Integer) arguments[0];
        }
        // createSession(false, 0) is common where the arguments are thought to be ignored.
        return (Boolean) arguments[0]
                ? Session.SESSION_TRANSACTED
                : Math.max((Integer) arguments[1], Session.AUTO_ACKNOWLEDGE);
    }

    synchronized SessionHandle createSession(int mode) throws JMSException {
        sessions.removeIf(SessionHandle::isClosed);
        List<Lease> free = new ArrayList<>(leases);
        sessions.forEach(session -> free.remove(session.lease));
        Lease lease = free.isEmpty() ? leases.get(0).another() : free.get(0);
        if (free.isEmpty()) {
            leases.add(lease);
        }
        LeasedSession session = new LeasedSession(lease, mode);
        sessions.add(session);
        return session;
    }

    private void close() {
        List<AutoCloseable> parts = new ArrayList<>();
        sessions.forEach(session -> parts.add(session::close));
        temporaries.forEach(temporary -> parts.add(() -> delete(temporary)));
        for (AutoCloseable part : parts) {
            try {
                part.close();
            } catch (Exception gone) {
                // It was deleted already, or went with its connection.
            }
        }
        leases.forEach(Lease::close);
        List.of(leases, sessions, temporaries).forEach(Collection::clear);
    }

    private static void delete(Object temporary) throws JMSException {
        if (temporary instanceof TemporaryQueue) {
            ((TemporaryQueue) temporary).delete();
        } else {
            ((TemporaryTopic) temporary).delete();
        }
    }

    /**
     * As on the bus, only the transacted mode counts, and only outside a container's transaction.
     */
    private final class LeasedSession extends SessionHandle {
        final Lease lease;
        private final int mode;

        LeasedSession(Lease lease, int mode) {
            super(lease.physical.session);
            this.lease = lease;
            this.mode = mode;
        }

        @Override
        protected BranchSession branches() throws JMSException {
            return lease.physical.repair().session;
        }

        private boolean inTransaction() {
            return lease.physical.session.inTransaction();
        }

        @Override
        protected void enlist() throws JMSException {
            lease.enlist();
        }

        @Override
        protected boolean commitsAlone() {
            return mode != Session.SESSION_TRANSACTED;
        }

        @Override
        protected int acknowledgeMode() {
            return mode;
        }

        @Override
        protected void endTransaction(boolean commit) throws JMSException {
            if (commitsAlone() || inTransaction()) {
                throw new IllegalStateException("the session has no transaction of its own");
            }
            lease.physical.session.endLocal(commit);
        }

        @Override
        protected void checkListenersAllowed() throws JMSException {
            throw forbidden("setMessageListener");
        }

        @Override
        protected Object call(Method method, Object[] arguments) throws Exception {
            if (method.getName().equals("setMessageListener")) {
                checkListenersAllowed();
            }
            if (method.getName().equals("recover") && commitsAlone()) {
                return null;
            }
            Object result = super.call(method, arguments);
            if (result instanceof TemporaryQueue || result instanceof TemporaryTopic) {
                temporaries.add(result);
            }
            return result;
        }

        @Override
        protected void release() throws JMSException {
            if (!commitsAlone() && !inTransaction()) {
                lease.physical.session.endLocal(false);
            }
        }
    }
}
