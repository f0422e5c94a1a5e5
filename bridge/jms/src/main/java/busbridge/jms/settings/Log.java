package busbridge.jms.settings;

import java.util.logging.Logger;

/** The connector's log, under the name that the manual gives. */
public final class Log {
    public static final Logger CONNECTOR = Logger.getLogger("busbridge.connector");

    private Log() {}
}
