package busbridge.jms.send;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.jms.amqp.AmqpMessage;
import busbridge.jms.amqp.Codec;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.convert.ExceptionQueue;
import busbridge.jms.convert.ObjectBodies;
import busbridge.jms.convert.SeenBy;
import busbridge.jms.convert.ToJms;
import busbridge.jms.provider.Provider;
import busbridge.jms.provider.ProviderErrors;
import busbridge.jms.settings.Log;
import busbridge.jms.state.Request;
import busbridge.jms.state.Requests;

import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;

import javax.jms.DeliveryMode;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageFormatException;
import javax.jms.MessageProducer;
import javax.jms.Session;

/** Sends single messages from the bridge in the batch writer's transaction. */
final class JmsSender {
    private static final int PRODUCERS = 256;

    /** Providers refuse a lifetime that would overflow their clocks. */
    private static final long LONGEST_LIFETIME = TimeUnit.DAYS.toMillis(365 * 1000);

    private interface Sink {
        void put(Message message) throws JMSException;
    }

    private final Provider provider;
    private final Session session;
    private final Requests requests;
    private final ToJms converter;
    private final ExceptionQueue exceptions;
    private final Codec codec = new Codec();
    private final Map<String, MessageProducer> producers = new HashMap<>();

    JmsSender(Provider provider, Session session, Requests requests, ObjectBodies objects)
            throws JMSException {
        this.provider = provider;
        this.session = session;
        this.requests = requests;
        converter = new ToJms(session, objects);
        exceptions = new ExceptionQueue(session, provider.exceptionQueue);
    }

    /**
     * A request is added to `sent`. It is remembered before the commit, because its reply can
     * arrive before the commit returns.
     */
    void send(IncomingLink link, IncomingLink.Arrival arrival, List<Request> sent)
            throws JMSException {
        AmqpMessage amqp;
        Message message;
        try {
            amqp = AmqpMessage.decode(codec, arrival.bytes);
            message = converter.convert(amqp);
        } catch (MessageFormatException unconvertible) {
            setAside(link, arrival, unconvertible, sent);
            return;
        }
        MessageProducer producer;
        try {
            producer = producer(link, amqp);
        } catch (InvalidDestinationException failure) {
            if (!ProviderErrors.isPermanent(failure)) {
                throw failure;
            }
            setAside(link, arrival, failure, sent);
            return;
        }
        if (link.destination.isTopic) {
            SeenBy.toJms(amqp, destination(link, amqp), message);
        }
        int mode =
                Boolean.TRUE.equals(amqp.header.getDurable())
                        ? DeliveryMode.PERSISTENT
                        : DeliveryMode.NON_PERSISTENT;
        put(
                amqp,
                message,
                sent,
                ready -> producer.send(ready, mode, arrival.priority, lifetime(amqp, arrival)));
        arrival.providerId = message.getJMSMessageID();
    }

    /** If the message itself is at fault, its AMQP encoding is kept whole in a bytes message. */
    void setAside(
            IncomingLink link, IncomingLink.Arrival arrival, Exception refusal, List<Request> sent)
            throws JMSException {
        String reason = Failures.describe(refusal);
        arrival.providerId = null;
        if (refusal instanceof MessageFormatException) {
            Message raw = converter.bytesMessage(arrival.bytes);
            raw.setStringProperty(WireNames.CONTENT_TYPE, "message/x-amqp");
            exceptions.put(raw, arrival.priority, link.address, reason);
            return;
        }
        AmqpMessage amqp = AmqpMessage.decode(codec, arrival.bytes);
        String address = destination(link, amqp).toString();
        put(
                amqp,
                converter.convert(amqp),
                sent,
                ready -> exceptions.put(ready, arrival.priority, address, reason));
    }

    /** A producer may outlive its destination, so all are closed when the connector is idle. */
    void closeProducers() {
        producers.values().forEach(JmsSender::close);
        producers.clear();
    }

    /** The session stays open. */
    void close() {
        closeProducers();
        close(exceptions.producer);
    }

    private static void close(MessageProducer producer) {
        try {
            producer.close();
        } catch (JMSException failure) {
            Log.CONNECTOR.log(Level.FINE, "cannot close a producer", failure);
        }
    }

    private void put(AmqpMessage amqp, Message message, List<Request> sent, Sink sink)
            throws JMSException {
        String replyTo = replyAddress(amqp);
        if (replyTo == null || repliesDirectly(message, Address.parse(replyTo, false))) {
            if (message.propertyExists(WireNames.RETURN)) {
                provider.keepRequestId(message, String.valueOf(amqp.properties.getMessageId()));
            }
            sink.put(message);
            return;
        }
        Object correlationId = amqp.properties.getCorrelationId();
        if (correlationId != null
                && requests.isTaken(message.getJMSCorrelationID(), correlationId, replyTo)) {
            message.setJMSCorrelationID(WireNames.WRAPPED + UUID.randomUUID());
        }
        message.setJMSReplyTo(provider.replyQueue);
        sink.put(message);
        Request request =
                new Request(
                        message.getJMSMessageID(),
                        message.getJMSCorrelationID(),
                        amqp.properties.getMessageId(),
                        correlationId,
                        replyTo,
                        System.currentTimeMillis());
        requests.add(request);
        sent.add(request);
    }

    /** The reply-to, or null. A topic gets its prefix, as the type annotation does not cross. */
    private static String replyAddress(AmqpMessage amqp) {
        String replyTo = amqp.properties.getReplyTo();
        if (replyTo == null || replyTo.isEmpty()) {
            return null;
        }
        boolean bareTopic =
                !Address.hasPrefix(replyTo)
                        && amqp.annotation(WireNames.REPLY_TYPE) == WireNames.TO_TOPIC;
        return bareTopic ? "topic://" + replyTo : replyTo;
    }

    /** Sets the reply-to if it is one of the provider's own destinations. */
    private boolean repliesDirectly(Message message, Address replyTo) throws JMSException {
        if (!provider.isOwnBus(replyTo.bus)) {
            return false;
        }
        try {
            message.setJMSReplyTo(provider.destination(session, replyTo));
            return true;
        } catch (InvalidDestinationException missing) {
            return false; // The request is still good; only its reply will be undeliverable.
        }
    }

    private static Address destination(IncomingLink link, AmqpMessage amqp) {
        Address target = link.destination;
        Object topic = amqp.deliveryAnnotations.get(WireNames.TOPIC);
        if (!target.isTopic || topic == null) {
            return target;
        }
        return new Address(true, topic.toString(), target.bus, target.topicSpace, target.options);
    }

    private MessageProducer producer(IncomingLink link, AmqpMessage amqp) throws JMSException {
        Address address = destination(link, amqp);
        String key = address.isTopic ? address.toString() : link.address;
        MessageProducer producer = producers.get(key);
        if (producer == null) {
            if (producers.size() >= PRODUCERS) {
                closeProducers();
            }
            producer = session.createProducer(provider.destination(session, address));
            producers.put(key, producer);
        }
        return producer;
    }

    /** Never 0 for a message that expires, because to JMS that means for ever. */
    private static long lifetime(AmqpMessage amqp, IncomingLink.Arrival arrival) {
        if (amqp.header.getTtl() != null && amqp.header.getTtl().longValue() != 0) {
            long waited = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - arrival.time);
            return Math.max(1, amqp.header.getTtl().longValue() - waited);
        }
        Date expiry = amqp.properties.getAbsoluteExpiryTime();
        if (expiry == null || expiry.getTime() == 0) {
            return Message.DEFAULT_TIME_TO_LIVE;
        }
        return Math.max(
                1, Math.min(expiry.getTime() - System.currentTimeMillis(), LONGEST_LIFETIME));
    }
}
