package busbridge.jms.pull;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.jms.amqp.AmqpMessage;
import busbridge.jms.amqp.Codec;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.convert.ExceptionQueue;
import busbridge.jms.convert.ObjectBodies;
import busbridge.jms.convert.ToAmqp;
import busbridge.jms.provider.Provider;
import busbridge.jms.provider.ProviderErrors;
import busbridge.jms.settings.Settings;
import busbridge.jms.state.Request;
import busbridge.jms.state.Requests;

import org.apache.qpid.proton.amqp.UnsignedLong;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.UUID;

import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageFormatException;
import javax.jms.Session;
import javax.jms.Topic;

/**
 * Feeds one pull, on its own thread. A batch is committed on the provider only once the bridge has
 * it. Any failure ends the link, which is how the bridge knows to expect repeats.
 */
public final class Puller {
    private static final long POLL_MILLIS = 250;

    /** Large, because the provider and the bridge each idle while the other commits. */
    private static final int BATCH_MESSAGES = 4000, BATCH_BYTES = 8 << 20;

    private final PullLink pull;
    private final Settings settings;
    private final Provider provider;
    private final Requests requests;
    private final ToAmqp converter;
    private final Codec codec = new Codec();
    private final boolean isReplies;
    private final Address source;
    private ExceptionQueue exceptions;
    private long batchNumber;
    private final List<Request> answered = new ArrayList<>();

    public Puller(
            PullLink pull,
            Settings settings,
            Provider provider,
            Requests requests,
            ObjectBodies objects) {
        this.pull = pull;
        this.settings = settings;
        this.provider = provider;
        this.requests = requests;
        converter = new ToAmqp(provider, objects);
        isReplies = pull.address.equals(WireNames.REPLIES);
        source = Address.parse(pull.address, false);
    }

    /** `earlier` fed the same source before, and must have rolled back first. It may be null. */
    public void run(Thread earlier) {
        Connection connection = null;
        try {
            if (earlier != null) {
                earlier.join();
            }
            connection = provider.connect();
            if (source.isTopic && connection.getClientID() == null) {
                connection.setClientID(subscriptionName());
            }
            Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
            exceptions = new ExceptionQueue(session, provider.exceptionQueue);
            MessageConsumer consumer = subscribe(session);
            connection.start();
            pull.open();
            for (int credit = pull.awaitCredit(); credit > 0; credit = pull.awaitCredit()) {
                if (sendBatch(consumer, Math.min(credit, BATCH_MESSAGES))) {
                    commitBatch(session);
                }
            }
        } catch (JMSException
                | IOException
                | InterruptedException
                | RuntimeException
                | Error failure) {
            pull.fail(ProviderErrors.condition(failure), Failures.describe(failure));
        } finally {
            Provider.close(connection);
        }
    }

    private MessageConsumer subscribe(Session session) throws JMSException {
        Destination from = isReplies ? provider.replyQueue : provider.destination(session, source);
        return source.isTopic
                ? session.createDurableSubscriber((Topic) from, subscriptionName())
                : session.createConsumer(from);
    }

    /** Recognisable, unique, and within what every provider allows. */
    private String subscriptionName() {
        String key = String.join("\n", settings.bus, settings.foreignBus, source.toString());
        String digest = UUID.nameUUIDFromBytes(key.getBytes(StandardCharsets.UTF_8)).toString();
        String readable = (settings.bus + "-" + source.name).replaceAll("[^A-Za-z0-9-]", "_");
        return "busbridge-"
                + readable.substring(0, Math.min(readable.length(), 40))
                + "-"
                + digest.substring(digest.length() - 12);
    }

    /** False if nothing came. */
    private boolean sendBatch(MessageConsumer consumer, int limit)
            throws JMSException, IOException {
        Message message = consumer.receive(POLL_MILLIS);
        if (message == null) {
            return false;
        }
        batchNumber++;
        long bytes = 0;
        for (int count = 1; message != null; count++) {
            try {
                byte[] encoded = encode(message);
                pull.send(encoded);
                bytes += encoded.length;
            } catch (MessageFormatException unconvertible) {
                setAside(message, Failures.describe(unconvertible));
            }
            message = count < limit && bytes < BATCH_BYTES ? consumer.receiveNoWait() : null;
        }
        return true;
    }

    private void commitBatch(Session session)
            throws JMSException, IOException, InterruptedException {
        pull.awaitAccepted();
        session.commit();
        answered.forEach(request -> request.answered = true);
        answered.clear();
    }

    private void setAside(Message message, String reason) throws JMSException {
        String address =
                isReplies ? provider.address(provider.replyQueue).toString() : pull.address;
        exceptions.put(message, message.getJMSPriority(), address, reason);
    }

    private byte[] encode(Message message) throws JMSException {
        AmqpMessage amqp = converter.convert(message);
        amqp.deliveryAnnotations = new HashMap<>();
        amqp.deliveryAnnotations.put(WireNames.BATCH, UnsignedLong.valueOf(batchNumber));
        Object id = amqp.properties.getMessageId(); // Some providers spell it anew at each call.
        if (id != null) {
            // Programs on IBM MQ may reuse a message id.
            amqp.deliveryAnnotations.put(WireNames.ID, id + "@" + message.getJMSTimestamp());
        }
        if (source.isTopic && message.getJMSDestination() instanceof Topic) {
            amqp.deliveryAnnotations.put(
                    WireNames.TOPIC, provider.address(message.getJMSDestination()).name);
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
        if (encoded.length > pull.sizeLimit) {
            throw new MessageFormatException(
                    "its "
                            + encoded.length
                            + " bytes are above the bridge's limit of "
                            + pull.sizeLimit);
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
