package busbridge.jms.pull;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.jms.amqp.AmqpMessage;
import busbridge.jms.amqp.Codec;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.convert.ExceptionQueue;
import busbridge.jms.convert.ObjectBodies;
import busbridge.jms.convert.SeenBy;
import busbridge.jms.convert.ToAmqp;
import busbridge.jms.provider.Provider;
import busbridge.jms.provider.SenderOrder;
import busbridge.jms.settings.Log;
import busbridge.jms.settings.Settings;
import busbridge.jms.state.Request;
import busbridge.jms.state.Requests;
import busbridge.jms.state.StateQueue;

import org.apache.qpid.proton.amqp.UnsignedLong;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;

import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageFormatException;
import javax.jms.Session;
import javax.jms.Topic;

/**
 * Feeds one pull from a shared session. A batch is committed on the provider only once the bridge
 * has it. Any failure ends the link, which is how the bridge knows to expect repeats.
 */
final class Puller {
    /** Large, because the provider and the bridge each idle while the other commits. */
    private static final int BATCH_MESSAGES = 4000, BATCH_BYTES = 8 << 20;

    private static final int REDELIVERED_BATCH_MESSAGES = 64;

    final PullLink link;
    final Address source;
    final Subscription subscription; // Null for a queue.
    private final Provider provider;
    private final Requests requests;
    private final String engine;
    private final ToAmqp converter;
    private final boolean isReplies;
    private final List<Request> answered = new ArrayList<>();
    private final List<byte[]> batch = new ArrayList<>(); // As sent, until it is committed.
    private volatile MessageConsumer consumer;
    private boolean opened, draining, foundEmpty, redelivered;

    // From System.nanoTime: when a batch began that emptied the source, and when a message
    // was taken that had not come from the bridge.
    private volatile long emptiedAt = System.nanoTime(), originalAt = emptiedAt;
    private final long attachedAt = emptiedAt;
    private long batchAt;
    private long batchNumber;

    Puller(
            PullLink link,
            Settings settings,
            Provider provider,
            StateQueue state,
            ObjectBodies objects) {
        this.link = link;
        this.provider = provider;
        requests = state.requests;
        engine = state.engine();
        converter = new ToAmqp(provider, objects);
        isReplies = link.address.equals(WireNames.REPLIES);
        source = Address.parse(link.address, false);
        subscription = source.isTopic ? new Subscription(link, source, settings, provider) : null;
    }

    /**
     * A rollback counts against each message of the batch, and the provider moves them to its
     * exception destination after a few. So the more often a message came, the fewer go with it.
     */
    static int batchLimit(int deliveryCount) {
        return deliveryCount <= 1
                ? BATCH_MESSAGES
                : deliveryCount == 2 ? REDELIVERED_BATCH_MESSAGES : 1;
    }

    long ageMillis() {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - attachedAt);
    }

    /** Equal for links that take from the same place. */
    String key() {
        return subscription == null ? link.address : subscription.fullName();
    }

    /** The name of the queue that it has a consumer on, or null. */
    String consumedQueue() throws JMSException {
        if (consumer == null || subscription != null) {
            return null;
        }
        return isReplies ? provider.address(provider.replyQueue).name : source.name;
    }

    /** Opens its consumer if it has none. False if the link wants no messages. */
    boolean open(Connection connection, Session session) throws JMSException {
        if (link.unsubscribes) {
            if (!opened && subscription != null) {
                subscription.delete(connection, session);
            }
            if (!opened) {
                link.confirmUnsubscribed();
            }
        } else if (consumer == null) {
            consumer =
                    subscription != null
                            ? subscription.open(connection, session)
                            : session.createConsumer(
                                    isReplies
                                            ? provider.replyQueue
                                            : provider.destination(session, source),
                                    link.selector);
            if (!opened) {
                link.open();
            }
        }
        opened = true;
        return consumer != null;
    }

    /** It may be opened again. */
    void closeConsumer() {
        try {
            if (consumer != null) {
                consumer.close();
            }
        } catch (JMSException | RuntimeException failure) {
            Log.CONNECTOR.log(Level.FINE, "cannot close a consumer", failure);
        }
        consumer = null;
    }

    /** Waits up to `millis` for credit and for a first message. False if nothing came. */
    boolean sendBatch(long millis, Codec codec, ExceptionQueue exceptions)
            throws JMSException, InterruptedException {
        int limit = link.awaitCredit(millis);
        if (limit == 0) {
            return false;
        }
        draining = link.isDraining();
        batchAt = System.nanoTime();
        foundEmpty = true;
        Message message =
                millis == 0 || draining ? consumer.receiveNoWait() : consumer.receive(millis);
        if (message == null) {
            committed();
            return false;
        }
        batchNumber++;
        SenderOrder<byte[]> order = provider.senderOrder();
        long bytes = 0;
        for (int count = 1; message != null; count++) {
            limit = Math.min(limit, batchLimit(deliveryCount(message)));
            redelivered |= message.getJMSRedelivered();
            try {
                byte[] encoded = encode(message, codec);
                send(order.exchange(message, encoded));
                bytes += encoded.length;
            } catch (MessageFormatException unconvertible) {
                if (!source.isTopic
                        && source.name.equals(provider.address(provider.exceptionQueue).name)) {
                    throw unconvertible; // Set aside, it would come round again for ever.
                }
                String address =
                        isReplies ? provider.address(provider.replyQueue).toString() : link.address;
                exceptions.put(
                        message,
                        message.getJMSPriority(),
                        address,
                        Failures.describe(unconvertible));
            }
            foundEmpty =
                    count < limit && bytes < BATCH_BYTES; // Unless the next receive says otherwise.
            message = foundEmpty ? consumer.receiveNoWait() : null;
        }
        send(order.last());
        return true;
    }

    private void send(byte[] encoded) {
        if (encoded != null) {
            batch.add(encoded);
            link.send(encoded);
        }
    }

    /** Whether the provider has counted a failed delivery against a message of the open batch. */
    boolean isRedelivered() {
        return redelivered;
    }

    /**
     * Sends the open batch of an earlier link from the same source, and goes on with its consumer.
     * False if this link asks for something else.
     */
    boolean takeOver(Puller earlier) {
        if (link.unsubscribes
                || !link.address.equals(earlier.link.address)
                || !Objects.equals(link.selector, earlier.link.selector)
                || link.sizeLimit < earlier.link.sizeLimit) {
            return false;
        }
        consumer = earlier.consumer;
        earlier.consumer = null;
        batchNumber = earlier.batchNumber;
        redelivered = earlier.redelivered;
        answered.addAll(earlier.answered);
        batch.addAll(earlier.batch);
        opened = true;
        link.open();
        batch.forEach(link::send);
        return true;
    }

    void committed() {
        batch.clear();
        redelivered = false;
        answered.forEach(request -> request.answered = true);
        answered.clear();
        if (foundEmpty) {
            emptiedAt = batchAt;
        }
        if (foundEmpty && draining) {
            link.drained();
        }
    }

    /** Whether all that it has had since `time` are the bridge's own publications, coming back. */
    boolean hadOnlyEchoesSince(long time) {
        return emptiedAt - time > 0 && originalAt - time < 0;
    }

    private static int deliveryCount(Message message) throws JMSException {
        if (!message.getJMSRedelivered()) {
            return 1;
        }
        return message.propertyExists(WireNames.DELIVERY_COUNT)
                ? Math.max(2, message.getIntProperty(WireNames.DELIVERY_COUNT))
                : 2;
    }

    private byte[] encode(Message message, Codec codec) throws JMSException {
        AmqpMessage amqp = converter.convert(message);
        amqp.deliveryAnnotations = new HashMap<>();
        amqp.deliveryAnnotations.put(WireNames.BATCH, UnsignedLong.valueOf(batchNumber));
        Object id = amqp.properties.getMessageId(); // Some providers spell it anew at each call.
        if (id != null) {
            // Programs on IBM MQ may reuse a message id.
            amqp.deliveryAnnotations.put(WireNames.ID, id + "@" + message.getJMSTimestamp());
        }
        if (source.isTopic && message.getJMSDestination() instanceof Topic) {
            Address topic = provider.address(message.getJMSDestination());
            amqp.deliveryAnnotations.put(WireNames.TOPIC, topic.name);
            SeenBy.toAmqp(topic, amqp);
            if (!amqp.deliveryAnnotations.containsKey(WireNames.SEEN)) {
                originalAt = System.nanoTime();
            }
        }
        if (link.isClustered && amqp.properties.getReplyTo() != null) {
            // The requester waits on this engine.
            Address replyTo = Address.parse(amqp.properties.getReplyTo(), false);
            amqp.properties.setReplyTo(replyTo.withOption(Address.ENGINE, engine).toString());
        }
        if (isReplies) {
            addressReply(message.getJMSCorrelationID(), amqp);
        }

        byte[] encoded;
        try {
            encoded = amqp.encode(codec);
        } catch (RuntimeException failure) {
            throw Failures.unconvertible("cannot encode the message", failure);
        }
        if (encoded.length > link.sizeLimit) {
            throw new MessageFormatException(
                    "its "
                            + encoded.length
                            + " bytes are above the bridge's limit of "
                            + link.sizeLimit);
        }
        return encoded;
    }

    private void addressReply(String correlationId, AmqpMessage amqp)
            throws MessageFormatException {
        Request request = requests.find(correlationId);
        if (request == null) {
            throw new MessageFormatException(
                    correlationId == null
                            ? "the reply has no correlation id"
                            : "the reply's correlation id matches no remembered request");
        }
        amqp.properties.setCorrelationId(request.correlationFor(correlationId));
        amqp.deliveryAnnotations.put(WireNames.TO, request.replyTo);
        answered.add(request);
    }
}
