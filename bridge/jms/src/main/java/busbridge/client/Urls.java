package busbridge.client;

import java.util.regex.Pattern;

/** Reads and adds the options of a Qpid JMS URL. What a user has set stays. */
public final class Urls {
    private static final Pattern NO_RECONNECTION =
            Pattern.compile("[?&]failover\\.maxReconnectAttempts=0(&|$)");

    private Urls() {}

    private static boolean isList(String url) {
        return url.startsWith("failover:");
    }

    private static String withDefault(String url, String option, Object value) {
        if (url.contains(option + "=")) {
            return url;
        }
        boolean hasOptions = url.indexOf('?', url.lastIndexOf(')') + 1) >= 0;
        return url + (hasOptions ? "&" : "?") + option + "=" + value;
    }

    /** Qpid then tries each address once, and does not reconnect. */
    public static String withoutReconnection(String url) {
        if (!isList(url) || url.contains("failover.maxReconnectAttempts=")) {
            return url;
        }
        return withDefault(
                withDefault(url, "failover.maxReconnectAttempts", 0),
                "failover.startupMaxReconnectAttempts",
                1);
    }

    /**
     * Each send and receive is handed to an I/O thread. One that serves many connections is seldom
     * asleep, which saves half of the thread switches.
     */
    public static String withSharedThreads(String url) {
        String option = "transport.sharedEventLoopThreads";
        if (url.contains(option) || !isList(url) && !url.startsWith("amqp")) {
            return url;
        }
        int threads = Math.max(1, Runtime.getRuntime().availableProcessors() / 2);
        return withDefault(url, isList(url) ? "failover.nested." + option : option, threads);
    }

    /** Whether Qpid may replace a failed connection unnoticed, and repeat a send on the new one. */
    static boolean reconnects(String url) {
        return !url.startsWith("amqp") && !NO_RECONNECTION.matcher(url).find();
    }
}
