package busbridge.jms.pull;

import busbridge.common.Failures;
import busbridge.jms.amqp.Codec;
import busbridge.jms.convert.ExceptionQueue;
import busbridge.jms.provider.Provider;
import busbridge.jms.provider.ProviderErrors;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

import javax.jms.Connection;
import javax.jms.InvalidDestinationException;
import javax.jms.InvalidSelectorException;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.Session;

/**
 * One connection to the provider, with a thread that serves its pulls in rotation, one to a
 * transaction.
 */
final class PullSession implements Runnable {
    private static final long POLL_MILLIS = 200;

    /** Changed only under the pool's lock. */
    final List<Puller> pullers = new CopyOnWriteArrayList<>();

    /** Its connection carries one subscription's client id, so it takes no other pull. */
    final boolean isExclusive;

    private final PullPool pool;
    private final Provider provider;
    private final Codec codec = new Codec();
    private Connection connection;
    private Session session;
    private ExceptionQueue exceptions;

    PullSession(PullPool pool, Provider provider, boolean isExclusive) {
        this.pool = pool;
        this.provider = provider;
        this.isExclusive = isExclusive;
    }

    @Override
    public void run() {
        long pause = 1;
        do {
            boolean busy = false;
            for (Puller puller : pullers) {
                busy |= serve(puller);
            }
            pause = busy ? 1 : Math.min(2 * pause, POLL_MILLIS);
            if (pullers.isEmpty()) {
                disconnect();
            } else if (!busy && pullers.size() > 1) {
                sleep(pause);
            }
        } while (!pool.retireIfEmpty(this));
    }

    /** False if there was nothing to do. A pull that has the session to itself waits here. */
    private boolean serve(Puller puller) {
        if (!puller.link.isAttached()) {
            puller.closeConsumer();
            pool.remove(this, puller);
            return true;
        }
        long wait = pullers.size() == 1 ? POLL_MILLIS : 0;
        boolean opening = true;
        try {
            connect(puller);
            if (!puller.open(connection, session)) {
                sleep(wait);
                return false;
            }
            opening = false;
            if (!puller.sendBatch(wait, codec, exceptions)) {
                return false;
            }
            puller.link.awaitAccepted();
            session.commit();
            puller.committed();
        } catch (JMSException
                | IOException
                | InterruptedException
                | RuntimeException
                | Error failure) {
            puller.link.fail(ProviderErrors.condition(failure), Failures.describe(failure));
            // Closing also rolls back, which the bus's remote client cannot after a failed commit.
            if (!opening || exceptions == null || !concernsOnlyTheSource(failure)) {
                disconnect();
            }
        }
        return true;
    }

    private static boolean concernsOnlyTheSource(Throwable failure) {
        return failure instanceof InvalidDestinationException
                || failure instanceof InvalidSelectorException
                || failure instanceof JMSSecurityException;
    }

    private void connect(Puller first) throws JMSException {
        if (connection != null) {
            return;
        }
        connection = provider.connect();
        if (isExclusive) {
            provider.useClientId(connection, first.subscription.clientId);
        }
        session = connection.createSession(true, Session.SESSION_TRANSACTED);
        exceptions = new ExceptionQueue(session, provider.exceptionQueue);
        connection.start();
    }

    /** The other pulls have nothing uncommitted, so they only open their consumers again. */
    private void disconnect() {
        Provider.close(connection);
        connection = null;
        exceptions = null;
        pullers.forEach(Puller::closeConsumer);
    }

    private static void sleep(long millis) {
        LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(millis));
    }
}
