package busbridge.jms.provider;

import busbridge.common.Failures;

import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.transport.AmqpError;

import java.util.regex.Pattern;

import javax.jms.InvalidDestinationException;
import javax.jms.MessageFormatException;
import javax.jms.ResourceAllocationException;

/**
 * Tells what a provider's exception means. Message codes are matched as well as classes, because a
 * failure at the commit has no JMS class of its own, and from a remote bus it is only text.
 */
public final class ProviderErrors {
    /** The bus's codes for send disallowed, reliability too high, and a bad topic. */
    private static final Pattern REFUSED = Pattern.compile("(CWSIK0017E|CWSIK0033E|CWSIP0372E):");

    private static final Pattern FULL =
            Pattern.compile("CWSIK0025E:|ActiveMQAddressFullException|'MQRC_Q_FULL'");

    // IBM MQ's classes mislead: a full queue is an invalid destination. Its reason decides.
    private static final Pattern MQ_REASON = Pattern.compile("'MQRC_\\w+'");
    private static final Pattern MQ_TOO_BIG =
            Pattern.compile("'MQRC_(MSG_TOO_BIG_\\w+|DATA_LENGTH_ERROR)'");
    private static final Pattern MQ_MISSING =
            Pattern.compile("'MQRC_(UNKNOWN_(OBJECT_NAME|ALIAS_BASE_Q|REMOTE_Q_MGR)|Q_DELETED)'");
    private static final Pattern MQ_REFUSED =
            Pattern.compile(
                    "'MQRC_(PERSISTENT_NOT_ALLOWED|NOT_CONVERTED|PROPERTIES_TOO_BIG"
                        + "|(HEADER|FORMAT|TOPIC_STRING|RFH\\w*|PROPERTY_\\w+|\\w+_CCSID)_ERROR)'");

    private ProviderErrors() {}

    /** Whether the message or its address is at fault, so that trying it again is of no use. */
    public static boolean isPermanent(Throwable failure) {
        if (mentions(failure, MQ_REASON)) {
            return isMissing(failure) || isTooBig(failure) || mentions(failure, MQ_REFUSED);
        }
        return isMissing(failure)
                || failure instanceof MessageFormatException
                || mentions(failure, REFUSED);
    }

    public static boolean isTooBig(Throwable failure) {
        return mentions(failure, MQ_TOO_BIG);
    }

    private static boolean isMissing(Throwable failure) {
        return mentions(failure, MQ_REASON)
                ? mentions(failure, MQ_MISSING)
                : failure instanceof InvalidDestinationException;
    }

    /** The AMQP error condition that reports `failure` to the bridge. */
    public static Symbol condition(Throwable failure) {
        if (failure instanceof ResourceAllocationException || mentions(failure, FULL)) {
            return AmqpError.RESOURCE_LIMIT_EXCEEDED;
        }
        return isMissing(failure) ? AmqpError.NOT_FOUND : AmqpError.INTERNAL_ERROR;
    }

    private static boolean mentions(Throwable failure, Pattern pattern) {
        return Failures.causes(failure).stream()
                .anyMatch(cause -> pattern.matcher(cause.toString()).find());
    }
}
