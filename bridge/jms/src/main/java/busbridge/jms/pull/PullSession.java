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
    private static final long POLL_MILLIS = 200, STALL_MILLIS = 1_000;

    /** How long a batch waits for its pull: on a bridge that is there, and for one that is not. */
    private static final long ATTACH_MILLIS = 5_000, CONNECT_MILLIS = 60_000;

    /** Changed only under the pool's lock. */
    final List<Puller> pullers = new CopyOnWriteArrayList<>();

    /** Its connection carries one subscription's client id, so it takes no other pull. */
    final boolean isExclusive;

    /** The link of its open batch has ended. Changed only under the pool's lock. */
    boolean keepsBatch;

    private final PullPool pool;
    private final Provider provider;
    private final Codec codec = new Codec();
    private Connection connection;
    private Session session;
    private ExceptionQueue exceptions;
    private boolean rearranged; // Some pulls may be another session's now.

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
                if (rearranged) {
                    rearranged = false;
                    break;
                }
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
            if (!puller.link.awaitAccepted(Long.MAX_VALUE / 2)) {
                puller = keepBatch(puller);
            }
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

    /**
     * A rollback counts against the messages, and the provider gives up on them after a few. So the
     * transaction stays open, and the batch goes again on the pull's next link. Returns that one's
     * puller once the bridge has the batch, and throws to have it rolled back.
     */
    private Puller keepBatch(Puller first) throws IOException, InterruptedException {
        Puller puller = first;
        rearranged = true;
        pool.setKeepsBatch(this, true);
        try {
            long lostAt = now(), expectedSince = lostAt;
            while (!puller.link.awaitAccepted(POLL_MILLIS)) {
                if (puller.link.isAttached()) {
                    lostAt = now();
                } else {
                    puller = successor(puller);
                }
                if (!pool.isConnected() || puller.link.isAttached()) {
                    expectedSince = now();
                }
                // Meanwhile no other connector can take over, so a first failure waits only so
                // long.
                if (pool.isClosed()
                        || now() - expectedSince > ATTACH_MILLIS
                        || now() - lostAt > CONNECT_MILLIS && !puller.isRedelivered()) {
                    throw new IOException("the link ended");
                }
                moveNeighbours(puller);
            }
            return puller;
        } catch (IOException failure) {
            puller.link.fail(ProviderErrors.condition(failure), Failures.describe(failure));
            throw failure;
        } finally {
            pool.setKeepsBatch(this, false);
        }
    }

    /** The puller that has taken over the batch; `ended` itself if none has come yet. */
    private Puller successor(Puller ended) throws IOException {
        for (Puller next : pullers) {
            if (next.key().equals(ended.key()) && next.link.isAttached()) {
                if (!next.takeOver(ended)) {
                    throw new IOException("the pull has changed");
                }
                pool.remove(this, ended);
                return next;
            }
        }
        sleep(POLL_MILLIS / 10);
        return ended;
    }

    /** Other pulls must not wait for a batch whose pull is late, or has no room. */
    private void moveNeighbours(Puller keeper) {
        for (Puller other : pullers) {
            if (other == keeper) {
                continue;
            }
            if (!other.link.isAttached()) {
                other.closeConsumer();
                pool.remove(this, other);
            } else if (!other.key().equals(keeper.key()) && other.ageMillis() > STALL_MILLIS) {
                other.closeConsumer();
                pool.move(this, other);
            }
        }
    }

    private static long now() {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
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
