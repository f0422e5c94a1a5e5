package busbridge.client;

import busbridge.common.Failures;

import org.apache.qpid.jms.JmsConnection;
import org.apache.qpid.jms.JmsSession;
import org.apache.qpid.jms.policy.JmsDefaultPresettlePolicy;
import org.apache.qpid.jms.policy.JmsPresettlePolicy;

import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import javax.transaction.xa.XAException;
import javax.transaction.xa.Xid;

/** A session that speaks the wire form of docs/xa.md, inside its transactions or without any. */
final class RequestSession {
    private static final String ADDRESS = "$xa";
    private static final long RECOVER_MILLISECONDS = 60_000;
    private static final Pattern REFUSAL = Pattern.compile("(XA(?:ER)?_[A-Z]+): ");
    private static final Map<String, Integer> CODES =
            Map.of(
                    "XA_RBROLLBACK", XAException.XA_RBROLLBACK,
                    "XA_RETRY", XAException.XA_RETRY,
                    "XA_HEURCOM", XAException.XA_HEURCOM,
                    "XA_HEURRB", XAException.XA_HEURRB,
                    "XAER_NOTA", XAException.XAER_NOTA,
                    "XAER_DUPID", XAException.XAER_DUPID,
                    "XAER_INVAL", XAException.XAER_INVAL,
                    "XAER_PROTO", XAException.XAER_PROTO);

    /** The connection failed before the bridge answered. */
    static final class Unanswered extends XAException {
        private static final long serialVersionUID = 1;

        /** Whether the bridge may have carried out the request. */
        final boolean sent;

        Unanswered(boolean sent, JMSException cause) {
            super("the bridge did not answer: " + Failures.describe(cause));
            this.sent = sent;
            errorCode = XAER_RMFAIL;
            initCause(cause);
        }
    }

    final Session session;
    private final boolean transacted;
    private final MessageProducer requests;

    RequestSession(Connection connection, boolean transacted) throws JMSException {
        this.transacted = transacted;
        session = connection.createSession(transacted, Session.AUTO_ACKNOWLEDGE);
        try {
            JmsPresettlePolicy policy = ((JmsSession) session).getPresettlePolicy();
            if (policy instanceof JmsDefaultPresettlePolicy
                    && !((JmsConnection) connection).isForceSyncSend()) {
                // Nobody waits for those outcomes, and a refusal fails the transaction anyway.
                ((JmsDefaultPresettlePolicy) policy).setPresettleTransactedProducers(true);
            }
            requests = session.createProducer(session.createQueue(ADDRESS));
            requests.setDisableMessageID(true);
            requests.setDisableMessageTimestamp(true);
        } catch (JMSException failure) {
            session.close();
            throw failure;
        }
    }

    /**
     * Whether a send outside a transaction goes once, and returns only with the bridge's answer.
     */
    static boolean sendsAreAnswered(Connection connection) {
        JmsConnection qpid = (JmsConnection) connection;
        JmsPresettlePolicy policy = qpid.getPresettlePolicy();
        if (qpid.isForceAsyncSend() || policy.getClass() != JmsDefaultPresettlePolicy.class) {
            return false;
        }
        JmsDefaultPresettlePolicy presettles = (JmsDefaultPresettlePolicy) policy;
        return !presettles.isPresettleAll()
                && !presettles.isPresettleProducers()
                && !presettles.isPresettleQueueProducers()
                && !Urls.reconnects(qpid.getConfiguredURI().toString());
    }

    static XAException failure(int code, String text) {
        XAException failure = new XAException(text);
        failure.errorCode = code;
        return failure;
    }

    /**
     * Returns once the bridge has carried it out. Its work is that of this session's transaction,
     * which it ends, or else that of the one named `transaction`. That may be null.
     */
    void request(String verb, BranchId xid, boolean resumes, String transaction)
            throws XAException {
        boolean sent = false;
        try {
            Message request = session.createMessage();
            request.setJMSType(verb);
            request.setStringProperty("xid", xid.toString());
            if (resumes) {
                request.setBooleanProperty("resumes", true);
            }
            if (transaction != null) {
                request.setStringProperty("transaction", transaction);
            }
            sent = !transacted;
            requests.send(request);
            sent = true;
            if (transacted) {
                session.commit();
            }
        } catch (JMSException failure) {
            if (!sent && transacted) {
                discard();
            }
            Matcher refusal = REFUSAL.matcher(String.valueOf(failure.getMessage()));
            throw refusal.lookingAt()
                    ? failure(
                            CODES.getOrDefault(refusal.group(1), XAException.XAER_RMFAIL),
                            failure.getMessage())
                    : new Unanswered(sent, failure);
        }
    }

    /** Lets requests on other sessions take the work of this one's transaction, until that ends. */
    void nameTransaction(String name) throws JMSException {
        Message request = session.createMessage();
        request.setJMSType("name");
        request.setStringProperty("transaction", name);
        requests.send(request);
    }

    /** Rolls back the session's transaction. */
    void discard() {
        try {
            session.rollback();
        } catch (JMSException lost) {
            // The bridge rolls back when a connection ends.
        }
    }

    /** Starts the connection, so that must be nobody else's. */
    static Xid[] recover(Connection connection) throws JMSException {
        Session session = connection.createSession();
        connection.start();
        Message list =
                session.createConsumer(session.createQueue(ADDRESS)).receive(RECOVER_MILLISECONDS);
        if (list == null) {
            throw new JMSException("no list of prepared branches came");
        }
        return ((TextMessage) list).getText().lines().map(BranchId::parse).toArray(Xid[]::new);
    }
}
