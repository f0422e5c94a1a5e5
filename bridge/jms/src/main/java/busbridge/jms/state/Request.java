package busbridge.jms.state;

import java.util.Arrays;
import java.util.List;

/** What is needed to route the replies to one request that came from the bridge. */
public final class Request {
    /** As the JMS application sees them. Either may be null. */
    final String jmsMessageId, jmsCorrelationId;

    /** As the requester wrote them, in any of AMQP's types. Either may be null. */
    final Object messageId, correlationId;

    public final String replyTo;

    final long sentAt; // Epoch milliseconds.

    /** Not stored: after a restart every request counts as unanswered. */
    public volatile boolean answered;

    public Request(
            String jmsMessageId,
            String jmsCorrelationId,
            Object messageId,
            Object correlationId,
            String replyTo,
            long sentAt) {
        this.sentAt = sentAt;
        this.jmsMessageId = jmsMessageId;
        this.jmsCorrelationId = jmsCorrelationId;
        this.messageId = messageId;
        this.correlationId = correlationId;
        this.replyTo = replyTo;
    }

    public static Request decode(Object encoded) {
        List<?> fields = (List<?>) encoded;
        return new Request(
                (String) fields.get(0),
                (String) fields.get(1),
                fields.get(2),
                fields.get(3),
                (String) fields.get(4),
                fields.size() > 5 ? (Long) fields.get(5) : 0);
    }

    List<?> encoded() {
        return Arrays.asList(
                jmsMessageId, jmsCorrelationId, messageId, correlationId, replyTo, sentAt);
    }

    /** The correlation id that the requester expects on a reply that has this one. */
    public Object correlationFor(String replyCorrelationId) {
        boolean byMessageId = replyCorrelationId.equals(jmsMessageId) && messageId != null;
        return byMessageId ? messageId : correlationId;
    }
}
