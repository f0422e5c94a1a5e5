package busbridge.jms;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.MessageFormatException;
import javax.jms.ResourceAllocationException;

/** Sorts exceptions, and puts them into words. */
final class Failures {
    private static final int CAUSES = 8, CHARACTERS = 1000;

    // What a provider reports at the commit has no JMS class, and from a remote bus it is only
    // text.
    /** The bus's codes for send disallowed, reliability too high, and a bad topic. */
    private static final Pattern REFUSED = Pattern.compile("(CWSIK0017E|CWSIK0033E|CWSIP0372E):");

    private static final Pattern FULL = Pattern.compile("CWSIK0025E:|ActiveMQAddressFullException");

    private Failures() {}

    /** Whether the message itself is at fault, so that trying it again is of no use. */
    static boolean isPermanent(Throwable failure) {
        return failure instanceof InvalidDestinationException
                || failure instanceof MessageFormatException
                || mentions(failure, REFUSED);
    }

    static boolean isFull(Throwable failure) {
        return failure instanceof ResourceAllocationException || mentions(failure, FULL);
    }

    /** One bounded line, with the causes that add something. */
    static String describe(Throwable failure) {
        StringBuilder text = new StringBuilder();
        for (Throwable cause : causes(failure)) {
            String part =
                    cause.getMessage() == null || cause instanceof LinkageError
                            ? cause.toString()
                            : cause.getMessage();
            if (text.indexOf(part) < 0) {
                text.append(text.length() == 0 ? "" : ": ").append(part);
            }
        }
        return printable(text.substring(0, Math.min(text.length(), CHARACTERS)));
    }

    static String printable(String text) {
        return text.replaceAll("[\\p{Cc}\\p{Zl}\\p{Zp}]+", " ");
    }

    static MessageFormatException unconvertible(String reason, Throwable cause) {
        return new MessageFormatException(reason + ": " + describe(cause));
    }

    private static boolean mentions(Throwable failure, Pattern pattern) {
        return causes(failure).stream().anyMatch(cause -> pattern.matcher(cause.toString()).find());
    }

    private static List<Throwable> causes(Throwable failure) {
        List<Throwable> causes = new ArrayList<>();
        while (failure != null && causes.size() < CAUSES) {
            causes.add(failure);
            boolean linked = failure.getCause() == null && failure instanceof JMSException;
            failure = linked ? ((JMSException) failure).getLinkedException() : failure.getCause();
        }
        return causes;
    }
}
