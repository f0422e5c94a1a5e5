package busbridge.jms;

import java.util.ArrayList;
import java.util.List;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.MessageFormatException;
import javax.jms.ResourceAllocationException;

/** Sorts exceptions, and puts them into words. */
final class Failures {
    private static final int CAUSES = 8, CHARACTERS = 1000;

    private Failures() {}

    /** Whether the message itself is at fault, so that trying it again is of no use. */
    static boolean isPermanent(Throwable failure) {
        return failure instanceof InvalidDestinationException
                || failure instanceof MessageFormatException
                || causedBy(failure, "SIDiscriminatorSyntaxException");
    }

    static boolean isFull(Throwable failure) {
        return failure instanceof ResourceAllocationException
                || causedBy(failure, "LimitExceededException")
                || causedBy(failure, "ActiveMQAddressFullException");
    }

    /** One bounded line, with the causes that add something. */
    static String describe(Throwable failure) {
        StringBuilder text = new StringBuilder();
        for (Throwable cause : causes(failure)) {
            String part = cause.getMessage() == null || cause instanceof LinkageError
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

    /** By name, because the providers' own exceptions are not on the compiler's class path. */
    private static boolean causedBy(Throwable failure, String className) {
        return causes(failure).stream().anyMatch(
                cause -> cause.getClass().getName().endsWith(className));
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
