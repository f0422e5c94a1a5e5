package busbridge.jms.state;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** Remembered requests, by each correlation id that a reply to them may carry. Thread safe. */
public final class Requests {
    private final Map<String, Request> byId = new HashMap<>();

    public synchronized void add(Request request) {
        if (request.jmsMessageId != null) {
            byId.put(request.jmsMessageId, request);
        }
        if (request.jmsCorrelationId != null) {
            byId.put(request.jmsCorrelationId, request);
        }
    }

    public synchronized void remove(Request request) {
        byId.remove(request.jmsMessageId, request);
        byId.remove(request.jmsCorrelationId, request);
    }

    /** How many that were sent since `time` have had no reply. */
    public synchronized long unansweredSince(long time) {
        return byId.values().stream()
                .filter(request -> !request.answered && request.sentAt >= time)
                .distinct()
                .count();
    }

    /** Null if there is none. */
    public synchronized Request find(String replyCorrelationId) {
        return byId.get(replyCorrelationId);
    }

    /** Whether a reply with this correlation id could be meant for somebody else. */
    public synchronized boolean isTaken(
            String jmsCorrelationId, Object correlationId, String replyTo) {
        Request other = byId.get(jmsCorrelationId);
        if (other == null) {
            return false;
        }
        boolean sameRequester =
                other.replyTo.equals(replyTo) && Objects.equals(other.correlationId, correlationId);
        return jmsCorrelationId.equals(other.jmsMessageId) || !sameRequester && !other.answered;
    }
}
