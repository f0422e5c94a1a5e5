package busbridge.jms.pull;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.convert.ToJms;
import busbridge.jms.provider.Producers;
import busbridge.jms.provider.Provider;
import busbridge.jms.provider.ProviderErrors;
import busbridge.jms.provider.SenderOrder;

import java.util.Collections;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;

/**
 * Restores the order of a queue whose backlog has come back while its producers went on sending.
 * Each message that lacks the backlog's mark goes to the end of the queue and gains the mark, until
 * none is left. Each step is one transaction, so it can start again at any point.
 */
final class Requeuer implements Runnable {
    private static final int BATCH_MESSAGES = 256;
    private static final long BLOCK_MILLIS = 250, POLL_MILLIS = 10;

    /** By address. The thread of an earlier link must end first, or their batches could cross. */
    private static final Map<String, Object> LOCKS = new ConcurrentHashMap<>();

    private final PullLink link;
    private final Provider provider;
    private Session session;
    private MessageConsumer consumer;
    private MessageProducer producer;

    Requeuer(PullLink link, Provider provider) {
        this.link = link;
        this.provider = provider;
    }

    @Override
    public void run() {
        try {
            synchronized (LOCKS.computeIfAbsent(link.address, address -> new Object())) {
                requeueAll();
            }
            while (link.isAttached() && !link.isDraining()) {
                Thread.sleep(POLL_MILLIS);
            }
            link.drained();
        } catch (JMSException | InterruptedException | RuntimeException | Error failure) {
            link.fail(ProviderErrors.condition(failure), Failures.describe(failure));
        }
    }

    private void requeueAll() throws JMSException, InterruptedException {
        Connection connection = provider.connect();
        try {
            Address address = Address.parse(link.address, false);
            session = connection.createSession(true, Session.SESSION_TRANSACTED);
            Destination queue = provider.destination(session, address);
            consumer = session.createConsumer(queue, link.selector);
            producer = session.createProducer(queue);
            connection.start();
            link.open();
            Producers producers = provider.producers(connection, address.name);
            while (link.isAttached()) {
                if (requeueBatch() < BATCH_MESSAGES && finish(producers)) {
                    return;
                }
            }
        } finally {
            Provider.close(connection);
        }
    }

    /** A busy producer sends again before its last message has moved, unless it has to wait. */
    private boolean finish(Producers producers) throws JMSException, InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(BLOCK_MILLIS);
        producers.block();
        try {
            do {
                boolean committing = producers.areCommitting();
                if (requeueBatch() == 0) {
                    if (!committing) {
                        return true;
                    }
                    Thread.sleep(1);
                }
            } while (System.nanoTime() - deadline < 0);
        } finally {
            producers.unblock();
        }
        Thread.sleep(BLOCK_MILLIS); // One may have been blocked in the middle of its commit.
        return false;
    }

    /** Returns how many it moved. */
    private int requeueBatch() throws JMSException {
        // A full queue must fail here: after a few rollbacks, a message becomes a dead letter.
        producer.send(session.createMessage());
        session.rollback();

        SenderOrder<Message> order = provider.senderOrder();
        int count = 0;
        for (Message message;
                count < BATCH_MESSAGES && (message = consumer.receiveNoWait()) != null; ) {
            boolean failedBefore = message.getJMSRedelivered();
            requeue(order.exchange(message, message));
            count++;
            if (failedBefore) {
                break;
            }
        }
        requeue(order.last());
        session.commit();
        return count;
    }

    private void requeue(Message message) throws JMSException {
        if (message == null) {
            return;
        }
        long expiry = message.getJMSExpiration();
        ToJms.addProperties(message, Collections.singletonMap(WireNames.RETURN, link.returnId));
        provider.keepRequestId(message, message.getJMSMessageID());
        producer.send(
                message,
                message.getJMSDeliveryMode(),
                message.getJMSPriority(),
                expiry == 0 ? 0 : Math.max(1, expiry - System.currentTimeMillis()));
    }
}
