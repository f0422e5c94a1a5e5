package busbridge.jms.amqp;

import org.apache.qpid.proton.amqp.Symbol;

/** Names on the wire: see docs/link-protocol.md and docs/jms-connector.md. */
public final class WireNames {
    // Properties of connections and links.
    public static final Symbol BUS = Symbol.valueOf("busbridge-bus");
    public static final Symbol PROTOCOL = Symbol.valueOf("busbridge-protocol");
    public static final Symbol INCARNATION = Symbol.valueOf("busbridge-run");
    public static final Symbol MARKS = Symbol.valueOf("busbridge-marks");
    public static final Symbol ENGINE = Symbol.valueOf("busbridge-engine");
    public static final Symbol CLUSTERED = Symbol.valueOf("busbridge-clustered");
    public static final Symbol REPORT_IDS = Symbol.valueOf("busbridge-report-ids");
    public static final Symbol UNSUBSCRIBE = Symbol.valueOf("busbridge-unsubscribe");
    public static final Symbol REQUEUE = Symbol.valueOf("busbridge-requeue");
    public static final Symbol CLIENT_ID = Symbol.valueOf("busbridge-client-id");
    public static final Symbol SUBSCRIPTION = Symbol.valueOf("busbridge-subscription");

    // Sources that are no destination.
    public static final String REPLIES = "$replies", INVENTORY = "$inventory";

    // Delivery annotations.
    public static final Symbol ID = Symbol.valueOf("x-opt-busbridge-id");
    public static final Symbol BATCH = Symbol.valueOf("x-opt-busbridge-batch");
    public static final Symbol TO = Symbol.valueOf("x-opt-busbridge-to");
    public static final Symbol TOPIC = Symbol.valueOf("x-opt-busbridge-topic");
    public static final Symbol SEEN = Symbol.valueOf("x-opt-busbridge-seen");

    // The JMS mapping of AMQP, as Qpid JMS writes it.
    public static final Symbol MESSAGE_TYPE = Symbol.valueOf("x-opt-jms-msg-type");
    public static final Symbol REPLY_TYPE = Symbol.valueOf("x-opt-jms-reply-to");
    public static final byte PLAIN = 0, OBJECT = 1, MAP = 2, BYTES = 3, STREAM = 4, TEXT = 5;
    public static final byte TO_QUEUE = 0, TO_TOPIC = 1;
    public static final String SERIALIZED = "application/x-java-serialized-object";
    public static final String OCTETS = "application/octet-stream";

    // JMS properties.
    public static final String GROUP_ID = "JMSXGroupID", GROUP_SEQUENCE = "JMSXGroupSeq";
    public static final String DELIVERY_COUNT = "JMSXDeliveryCount";
    public static final String MESSAGE_ID = "BusbridgeMessageID",
            CONTENT_TYPE = "BusbridgeContentType";
    public static final String STATE = "BusbridgeState", RETURN = "BusbridgeReturn";
    public static final String SEEN_BY = "BusbridgeSeenBy", SEEN_ON = "BusbridgeSeenOn";

    /** Goes before a correlation id that the provider would refuse or alter. */
    public static final String WRAPPED = "busbridge:";

    private WireNames() {}
}
