package busbridge.jms.state;

import busbridge.jms.amqp.Codec;
import busbridge.jms.amqp.WireNames;
import busbridge.jms.convert.ToAmqp;
import busbridge.jms.provider.Provider;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;

import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.QueueBrowser;
import javax.jms.Session;

/**
 * The link's state on the provider, changed in the same transactions as the messages it covers.
 *
 * <p>The <i>position</i> holds the marks and the newest requests. Each transaction consumes it and
 * sends its successor, so it is also a lock: while another connector runs, or a dead one's
 * transaction is unresolved, nobody else can get it. The <i>anchor</i> is never consumed, and tells
 * a locked position from a new queue. Older requests lie in <i>pages</i>.
 */
public final class StateQueue implements AutoCloseable {
    private static final int FORMAT = 1, PAGE_REQUESTS = 128;
    private static final long STILL_MILLIS = 250, PROBE_MILLIS = 2_000, RECLAIM_MILLIS = 30_000;
    private static final String ANCHOR = "anchor", POSITION = "position", PAGE = "page";
    private static final String KEY = "BusbridgeKey";

    private static final class State {
        final String stamp;
        final HighWaterMarks marks;
        final List<Request> requests;

        State(String stamp, HighWaterMarks marks, List<Request> requests) {
            this.stamp = stamp;
            this.marks = marks;
            this.requests = requests;
        }
    }

    public final Requests requests = new Requests();
    private final Provider provider;
    private final Queue queue;
    private final int rememberedRequests;
    private final Codec codec = new Codec();
    private final Deque<State> pages = new ArrayDeque<>();
    private final List<String> dropped = new ArrayList<>(); // Pages in the open transaction.
    private int pagedRequests;
    private String anchor;
    private Connection connection;
    private Session session;
    private MessageProducer producer;
    private MessageConsumer positions;
    private State position;
    private State nextPosition, nextPage; // Sent, and not known to be committed.

    public StateQueue(Provider provider, int rememberedRequests) {
        this.provider = provider;
        this.queue = provider.stateQueue;
        this.rememberedRequests = rememberedRequests;
    }

    /** The session that commits with the position. Each recovery replaces it. */
    public Session session() {
        return session;
    }

    @Override
    public void close() {
        Provider.close(connection);
        connection = null;
    }

    /** False if the position is locked. */
    public boolean acquire() throws JMSException, InterruptedException {
        connect();
        if (browse(ANCHOR, null).isEmpty()) {
            State first =
                    fresh(new HighWaterMarks(Collections.emptyMap()), Collections.emptyList());
            send(ANCHOR, first.stamp, first);
            send(POSITION, first.stamp, first);
            session.commit();
        }
        // A running connector releases the position briefly at each commit, and a waiting consumer
        // would take it then. So it counts as free only if the same one is browsed twice.
        List<String> earlier = stamps(POSITION, null);
        Thread.sleep(STILL_MILLIS);
        // Two connectors may both have found the queue new. Each then goes by the first anchor.
        anchor = stamps(ANCHOR, null).get(0);
        if (Collections.disjoint(earlier, stamps(POSITION, anchor))) {
            return false;
        }
        positions = session.createConsumer(queue, selector(POSITION, anchor));
        Message message = positions.receive(PROBE_MILLIS);
        if (message == null) {
            return false;
        }
        position = decode(message);
        renew();
        return true;
    }

    public void loadRequests() throws JMSException {
        for (State page : browse(PAGE, null)) {
            page.requests.forEach(requests::add);
            addPage(page);
        }
        position.requests.forEach(requests::add);
    }

    /** Identifies this state queue, and so the messaging engine that holds it. */
    public String engine() {
        return anchor;
    }

    public HighWaterMarks marks() {
        return position.marks;
    }

    /** Takes effect with the next commit. Stale marks do no harm meanwhile. */
    public void forget(String address) {
        position = new State(position.stamp, position.marks.without(address), position.requests);
    }

    /** Commits the session. Call reclaim next, or recover if this fails. */
    public void commit(HighWaterMarks marks, List<Request> added) throws JMSException {
        List<Request> newest = new ArrayList<>(position.requests);
        newest.addAll(added);
        if (newest.size() >= PAGE_REQUESTS) {
            nextPage = fresh(new HighWaterMarks(Collections.emptyMap()), newest);
            send(PAGE, nextPage.stamp, nextPage);
            newest = Collections.emptyList();
        }
        nextPosition = fresh(marks, newest);
        send(POSITION, anchor, nextPosition);
        session.commit();
    }

    /** Takes the position into a new transaction, and tells whether the last one committed. */
    public boolean reclaim() throws JMSException {
        Message message = positions.receive(RECLAIM_MILLIS);
        String stamp = message == null ? "" : decode(message).stamp;
        boolean committed = nextPosition != null && stamp.equals(nextPosition.stamp);
        if (!committed && !stamp.equals(position.stamp)) {
            throw new JMSException("lost the position on the state queue");
        }
        State page = nextPage;
        position = committed ? nextPosition : position;
        nextPosition = nextPage = null;
        if (committed) {
            dropped.clear();
        }
        if (committed && page != null) {
            addPage(page);
        }
        return committed;
    }

    /**
     * After any failure in the session, and tells whether its commit happened after all. It starts
     * afresh, because the bus's remote client cannot even roll back after a failed commit.
     */
    public boolean recover() throws JMSException {
        close();
        connect();
        positions = session.createConsumer(queue, selector(POSITION, anchor));
        boolean committed = reclaim();
        if (!committed) {
            for (String stamp : dropped) {
                consumePage(stamp);
            }
        }
        renew();
        return committed;
    }

    /**
     * Replaces the position by a copy. That resets its delivery count, which each rollback brings
     * closer to the provider's limit, and keeps the transaction that holds it short.
     */
    public void renew() throws JMSException {
        commit(position.marks, Collections.emptyList());
        if (!reclaim()) {
            throw new JMSException("the provider undid a commit on the state queue");
        }
    }

    private void connect() throws JMSException {
        connection = provider.connect();
        session = connection.createSession(true, Session.SESSION_TRANSACTED);
        producer = session.createProducer(queue);
        connection.start();
    }

    /** Old pages go with the next commit. */
    private void addPage(State page) throws JMSException {
        pages.add(page);
        pagedRequests += page.requests.size();
        while (pagedRequests - pages.peek().requests.size() >= rememberedRequests) {
            State oldest = pages.remove();
            pagedRequests -= oldest.requests.size();
            oldest.requests.forEach(requests::remove);
            dropped.add(oldest.stamp);
            consumePage(oldest.stamp);
        }
    }

    private void consumePage(String stamp) throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue, selector(PAGE, stamp));
        consumer.receive(PROBE_MILLIS);
        consumer.close();
    }

    private static State fresh(HighWaterMarks marks, List<Request> requests) {
        return new State(UUID.randomUUID().toString(), marks, requests);
    }

    private static String selector(String kind, String key) {
        return WireNames.STATE
                + " = '"
                + kind
                + "'"
                + (key == null ? "" : " AND " + KEY + " = '" + key + "'");
    }

    private List<String> stamps(String kind, String key) throws JMSException {
        return browse(kind, key).stream().map(state -> state.stamp).collect(Collectors.toList());
    }

    private List<State> browse(String kind, String key) throws JMSException {
        List<State> found = new ArrayList<>();
        QueueBrowser browser = session.createBrowser(queue, selector(kind, key));
        for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements(); ) {
            found.add(decode((Message) messages.nextElement()));
        }
        browser.close();
        return found;
    }

    private void send(String kind, String key, State state) throws JMSException {
        BytesMessage message = session.createBytesMessage();
        message.setStringProperty(WireNames.STATE, kind);
        message.setStringProperty(KEY, key);
        List<?> encoded =
                state.requests.stream().map(Request::encoded).collect(Collectors.toList());
        message.writeBytes(
                codec.encode(Arrays.asList(FORMAT, state.stamp, state.marks.encoded(), encoded)));
        producer.send(
                message,
                DeliveryMode.PERSISTENT,
                Message.DEFAULT_PRIORITY,
                Message.DEFAULT_TIME_TO_LIVE);
    }

    private State decode(Message message) throws JMSException {
        List<Object> fields = codec.decode(ToAmqp.bytes((BytesMessage) message));
        if (!fields.get(0).equals(FORMAT)) {
            throw new JMSException("the state queue was written by a newer connector");
        }
        List<Request> decoded =
                ((List<?>) fields.get(3))
                        .stream().map(Request::decode).collect(Collectors.toList());
        return new State(
                (String) fields.get(1), new HighWaterMarks((Map<?, ?>) fields.get(2)), decoded);
    }
}
