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

    private static final Pattern FULL = Pattern.compile("CWSIK0025E:|ActiveMQAddressFullException");

    private ProviderErrors() {}

    /** Whether the message itself is at fault, so that trying it again is of no use. */
    public static boolean isPermanent(Throwable failure) {
        return failure instanceof InvalidDestinationException
                || failure instanceof MessageFormatException
                || mentions(failure, REFUSED);
    }

    static boolean isFull(Throwable failure) {
        return failure instanceof ResourceAllocationException || mentions(failure, FULL);
    }

    /** The AMQP error condition that reports `failure` to the bridge. */
    public static Symbol condition(Throwable failure) {
        if (isFull(failure)) {
            return AmqpError.RESOURCE_LIMIT_EXCEEDED;
        }
        return failure instanceof InvalidDestinationException
                ? AmqpError.NOT_FOUND
                : AmqpError.INTERNAL_ERROR;
    }

    private static boolean mentions(Throwable failure, Pattern pattern) {
        return Failures.causes(failure).stream()
                .anyMatch(cause -> pattern.matcher(cause.toString()).find());
    }
}
