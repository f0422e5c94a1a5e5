package busbridge.jms;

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

/** Sends single messages from the bridge in the lane writer's transaction. */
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
     * A request is remembered at once, as its reply can beat the commit's return, and is added to
     * `sent`.
     */
    void send(Lane lane, Lane.Arrival arrival, List<Request> sent) throws JMSException {
        Sections amqp;
        Message message;
        try {
            amqp = Sections.decode(codec, arrival.bytes);
            message = converter.convert(amqp);
        } catch (MessageFormatException unconvertible) {
            setAside(lane, arrival, unconvertible, sent);
            return;
        }
        MessageProducer producer;
        try {
            producer = producer(lane, amqp);
        } catch (InvalidDestinationException missing) {
            setAside(lane, arrival, missing, sent);
            return;
        }
        int mode =
                Boolean.TRUE.equals(amqp.header.getDurable())
                        ? DeliveryMode.PERSISTENT
                        : DeliveryMode.NON_PERSISTENT;
        put(
                amqp,
                message,
                sent,
                ready -> producer.send(ready, mode, arrival.level, lifetime(amqp, arrival)));
    }

    /** If the message itself is at fault, its AMQP encoding is kept whole in a bytes message. */
    void setAside(Lane lane, Lane.Arrival arrival, Exception refusal, List<Request> sent)
            throws JMSException {
        String reason = Failures.describe(refusal);
        if (refusal instanceof MessageFormatException) {
            Message raw = converter.bytesMessage(arrival.bytes);
            raw.setStringProperty(Names.CONTENT_TYPE, "message/x-amqp");
            exceptions.put(raw, arrival.level, lane.address, reason);
            return;
        }
        Sections amqp = Sections.decode(codec, arrival.bytes);
        String address = destination(lane, amqp).toString();
        put(
                amqp,
                converter.convert(amqp),
                sent,
                ready -> exceptions.put(ready, arrival.level, address, reason));
    }

    /** A producer may outlive its destination, so none is kept through a lull. */
    void closeProducers() {
        for (MessageProducer producer : producers.values()) {
            try {
                producer.close();
            } catch (JMSException failure) {
                Connector.LOG.log(Level.FINE, "cannot close a producer", failure);
            }
        }
        producers.clear();
    }

    private void put(Sections amqp, Message message, List<Request> sent, Sink sink)
            throws JMSException {
        String replyTo = replyAddress(amqp);
        if (replyTo == null || repliesDirectly(message, Address.parse(replyTo, false))) {
            sink.put(message);
            return;
        }
        Object correlationId = amqp.properties.getCorrelationId();
        if (correlationId != null
                && requests.isTaken(message.getJMSCorrelationID(), correlationId, replyTo)) {
            message.setJMSCorrelationID(Names.WRAPPED + UUID.randomUUID());
        }
        message.setJMSReplyTo(provider.replyQueue);
        sink.put(message);
        Request request =
                new Request(
                        message.getJMSMessageID(),
                        message.getJMSCorrelationID(),
                        amqp.properties.getMessageId(),
                        correlationId,
                        replyTo);
        requests.add(request);
        sent.add(request);
    }

    /**
     * With the type in the text, since the annotation does not come back. Null if there is none.
     */
    private static String replyAddress(Sections amqp) {
        String replyTo = amqp.properties.getReplyTo();
        if (replyTo == null || replyTo.isEmpty()) {
            return null;
        }
        boolean bareTopic =
                !Address.hasPrefix(replyTo) && amqp.annotation(Names.REPLY_TYPE) == Names.TO_TOPIC;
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

    private static Address destination(Lane lane, Sections amqp) {
        Address target = lane.destination;
        Object topic = amqp.deliveryAnnotations.get(Names.TOPIC);
        if (!target.isTopic || topic == null) {
            return target;
        }
        return new Address(true, topic.toString(), target.bus, target.topicSpace);
    }

    private MessageProducer producer(Lane lane, Sections amqp) throws JMSException {
        Address address = destination(lane, amqp);
        String key = address.isTopic ? address.toString() : lane.address;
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
    private static long lifetime(Sections amqp, Lane.Arrival arrival) {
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
