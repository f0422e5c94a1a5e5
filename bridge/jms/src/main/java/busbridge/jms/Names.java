package busbridge.jms;

import org.apache.qpid.proton.amqp.Symbol;

/** Names on the wire: see docs/link-protocol.md and docs/jms-connector.md. */
final class Names {
    // Properties of connections and links.
    static final Symbol BUS = Symbol.valueOf("busbridge-bus");
    static final Symbol PROTOCOL = Symbol.valueOf("busbridge-protocol");
    static final Symbol RUN = Symbol.valueOf("busbridge-run");
    static final Symbol MARKS = Symbol.valueOf("busbridge-marks");
    static final String REPLIES = "$replies";

    // Delivery annotations.
    static final Symbol ID = Symbol.valueOf("x-opt-busbridge-id");
    static final Symbol BATCH = Symbol.valueOf("x-opt-busbridge-batch");
    static final Symbol TO = Symbol.valueOf("x-opt-busbridge-to");
    static final Symbol TOPIC = Symbol.valueOf("x-opt-busbridge-topic");

    // The JMS mapping of AMQP, as Qpid JMS writes it.
    static final Symbol MESSAGE_TYPE = Symbol.valueOf("x-opt-jms-msg-type");
    static final Symbol REPLY_TYPE = Symbol.valueOf("x-opt-jms-reply-to");
    static final byte PLAIN = 0, OBJECT = 1, MAP = 2, BYTES = 3, STREAM = 4, TEXT = 5;
    static final byte TO_QUEUE = 0, TO_TOPIC = 1;
    static final String SERIALIZED = "application/x-java-serialized-object";
    static final String OCTETS = "application/octet-stream";

    // JMS properties.
    static final String GROUP_ID = "JMSXGroupID", GROUP_SEQUENCE = "JMSXGroupSeq";
    static final String DELIVERY_COUNT = "JMSXDeliveryCount";
    static final String MESSAGE_ID = "BusbridgeMessageID", CONTENT_TYPE = "BusbridgeContentType";
    static final String STATE = "BusbridgeState";

    /** Goes before a correlation id that the provider would refuse or alter. */
    static final String WRAPPED = "busbridge:";

    private Names() {}
}
