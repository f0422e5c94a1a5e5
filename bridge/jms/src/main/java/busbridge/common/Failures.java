package busbridge.common;

import java.util.ArrayList;
import java.util.List;

import javax.jms.JMSException;
import javax.jms.MessageFormatException;

/** Puts exceptions into words. */
public final class Failures {
    private static final int CAUSES = 8, CHARACTERS = 1000;

    private Failures() {}

    /** One bounded line, with the causes that add something. */
    public static String describe(Throwable failure) {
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

    public static String printable(String text) {
        return text.replaceAll("[\\p{Cc}\\p{Zl}\\p{Zp}]+", " ");
    }

    public static MessageFormatException unconvertible(String reason, Throwable cause) {
        return new MessageFormatException(reason + ": " + describe(cause));
    }

    /** `failure`, then its causes and linked exceptions. */
    public static List<Throwable> causes(Throwable failure) {
        List<Throwable> causes = new ArrayList<>();
        while (failure != null && causes.size() < CAUSES) {
            causes.add(failure);
            boolean linked = failure.getCause() == null && failure instanceof JMSException;
            failure = linked ? ((JMSException) failure).getLinkedException() : failure.getCause();
        }
        return causes;
    }
}
