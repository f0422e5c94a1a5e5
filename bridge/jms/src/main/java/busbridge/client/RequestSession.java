package busbridge.client;

import busbridge.common.Failures;

import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import javax.transaction.xa.XAException;
import javax.transaction.xa.Xid;

/** A transacted session that speaks the wire form of docs/xa.md. */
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
    private final MessageProducer requests;

    RequestSession(Connection connection) throws JMSException {
        session = connection.createSession(Session.SESSION_TRANSACTED);
        try {
            requests = session.createProducer(session.createQueue(ADDRESS));
            requests.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
            requests.setDisableMessageID(true);
        } catch (JMSException failure) {
            session.close();
            throw failure;
        }
    }

    static XAException failure(int code, String text) {
        XAException failure = new XAException(text);
        failure.errorCode = code;
        return failure;
    }

    /** Ends the session's transaction with a request, which gets the work done so far. */
    void request(String verb, BranchId xid, boolean resumes) throws XAException {
        try {
            Message request = session.createMessage();
            request.setJMSType(verb);
            request.setStringProperty("xid", xid.toString());
            if (resumes) {
                request.setBooleanProperty("resumes", true);
            }
            requests.send(request);
        } catch (JMSException failure) {
            discard();
            throw new Unanswered(false, failure);
        }
        try {
            session.commit();
        } catch (JMSException failure) {
            Matcher refusal = REFUSAL.matcher(String.valueOf(failure.getMessage()));
            throw refusal.lookingAt()
                    ? failure(
                            CODES.getOrDefault(refusal.group(1), XAException.XAER_RMFAIL),
                            failure.getMessage())
                    : new Unanswered(true, failure);
        }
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
