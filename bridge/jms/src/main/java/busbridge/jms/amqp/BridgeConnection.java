package busbridge.jms.amqp;

import busbridge.common.Failures;
import busbridge.common.Threads;
import busbridge.jms.settings.Log;
import busbridge.jms.settings.Settings;

import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.UnsignedLong;
import org.apache.qpid.proton.amqp.transport.AmqpError;
import org.apache.qpid.proton.amqp.transport.ErrorCondition;
import org.apache.qpid.proton.engine.Collector;
import org.apache.qpid.proton.engine.Connection;
import org.apache.qpid.proton.engine.EndpointState;
import org.apache.qpid.proton.engine.Event;
import org.apache.qpid.proton.engine.Link;
import org.apache.qpid.proton.engine.Sasl;
import org.apache.qpid.proton.engine.Transport;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.logging.Level;

/**
 * One AMQP connection to the bridge, with a thread for each direction of its socket. This object's
 * monitor guards Proton and the links; notifyAll announces any change, and sends pending output.
 */
public final class BridgeConnection {
    private static final int FRAME_BYTES = 64 << 10, IDLE_MILLIS = 60_000, TICK_MILLIS = 500;
    private static final long CLOSE_MILLIS = 2_000;

    /** Called on the reading thread, with the monitor held. */
    public interface Listener {
        AmqpLink attached(BridgeConnection bridge, Link link);
    }

    /** The most that is read ahead of the provider, and the size of the largest message. */
    public static final long BUFFER_BYTES = Runtime.getRuntime().maxMemory() / 16;

    public long bufferedBytes;
    private final Settings settings;
    private final String engine;
    private final Listener listener;
    private final Socket socket = new Socket();
    private final Transport transport = Transport.Factory.create();
    private final Connection connection = Connection.Factory.create();
    private final Collector events = Collector.Factory.create();
    private String endReason; // Why it ended; null while it is usable.
    private boolean disconnected;

    /** A connection that only reports a failure has no listener, and an empty `engine`. */
    public BridgeConnection(Settings settings, String engine, Listener listener) {
        this.engine = engine;
        this.settings = settings;
        this.listener = listener;
    }

    /** Returns once the bridge has accepted the login and answered the open. */
    public void connect(URI url) throws IOException, InterruptedException {
        try {
            Socket stream = Sockets.connect(socket, url, settings);
            stream.setSoTimeout(TICK_MILLIS);
            InputStream input = stream.getInputStream();
            OutputStream output = stream.getOutputStream();
            open();
            Threads.start("read", () -> read(input));
            Threads.start("write", () -> write(output));
        } catch (IOException | RuntimeException failure) {
            disconnect(Failures.describe(failure));
        }
        synchronized (this) {
            if (!await(
                    () -> !isOpen() || connection.getRemoteContainer() != null,
                    Sockets.HANDSHAKE_MILLIS)) {
                disconnect("it did not answer");
            }
            if (!isOpen()) {
                disconnect(endReason);
                throw new IOException("cannot connect to the bridge at " + url + ": " + endReason);
            }
        }
    }

    public synchronized boolean isOpen() {
        return endReason == null;
    }

    public synchronized String endReason() {
        return endReason;
    }

    /** False if the time ran out. */
    public synchronized boolean await(BooleanSupplier condition, long millis)
            throws InterruptedException {
        long deadline = now() + millis;
        while (!condition.getAsBoolean()) {
            long left = deadline - now();
            if (left <= 0) {
                return false;
            }
            wait(left);
        }
        return true;
    }

    /** `error`, unless null, becomes the link's last error on the bridge. */
    public synchronized void close(String error) {
        if (isOpen() && connection.getRemoteContainer() != null) {
            if (error != null) {
                connection.setCondition(new ErrorCondition(AmqpError.INTERNAL_ERROR, error));
            }
            end("the connector closed it");
            try {
                await(() -> disconnected, CLOSE_MILLIS);
            } catch (InterruptedException interrupted) {
                Thread.currentThread().interrupt();
            }
        }
        disconnect("the connector closed it");
    }

    private synchronized void open() throws IOException {
        transport.setMaxFrameSize(FRAME_BYTES);
        transport.setOutboundFrameSizeLimit(FRAME_BYTES);
        transport.setIdleTimeout(IDLE_MILLIS);
        transport.setEmitFlowEventOnSend(false);
        Sasl sasl = transport.sasl();
        sasl.client();
        if (settings.user != null) {
            sasl.plain(settings.user, Settings.password(settings.passwordFile));
        } else {
            sasl.setMechanisms(settings.keyFile != null ? "EXTERNAL" : "ANONYMOUS");
        }

        Map<Symbol, Object> properties = new HashMap<>();
        properties.put(WireNames.BUS, settings.foreignBus);
        properties.put(WireNames.ENGINE, engine);
        properties.put(WireNames.PROTOCOL, UnsignedLong.valueOf(1));
        connection.setProperties(properties);
        connection.setHostname(settings.bus);
        connection.setContainer("busbridge-connector-" + UUID.randomUUID());
        connection.collect(events);
        connection.open();
        transport.bind(connection);
    }

    private void read(InputStream input) {
        byte[] bytes = new byte[4 * FRAME_BYTES];
        try {
            while (tick()) {
                if (!await(() -> bufferedBytes < BUFFER_BYTES || !isOpen(), TICK_MILLIS)) {
                    continue;
                }
                try {
                    input(bytes, input.read(bytes));
                } catch (SocketTimeoutException quiet) {
                    continue;
                }
            }
        } catch (IOException | InterruptedException | RuntimeException | Error failure) {
            disconnect(Failures.describe(failure));
        }
    }

    /** Sends and checks heartbeats. False once the socket is closed. */
    private synchronized boolean tick() {
        transport.tick(now());
        if (connection.getLocalState() == EndpointState.CLOSED && isOpen()) {
            disconnect("it was silent for " + IDLE_MILLIS / 1000 + " seconds");
        }
        notifyAll();
        return !disconnected;
    }

    private synchronized void input(byte[] bytes, int count) throws IOException {
        if (count < 0) {
            throw new EOFException("it closed the socket");
        }
        for (int at = 0; at < count; ) {
            if (transport.capacity() <= 0) {
                throw new IOException("it does not speak AMQP 1.0");
            }
            int size = Math.min(count - at, transport.capacity());
            transport.tail().put(bytes, at, size);
            transport.process();
            at += size;
            Sasl.SaslOutcome login = transport.sasl().getOutcome();
            if (login != Sasl.PN_SASL_NONE && login != Sasl.PN_SASL_OK) {
                throw new IOException("it refused the login");
            }
            for (Event event = events.peek(); event != null; event = events.peek()) {
                handle(event);
                events.pop();
            }
        }
    }

    private void handle(Event event) {
        AmqpLink link = event.getLink() == null ? null : (AmqpLink) event.getLink().getContext();
        switch (event.getType()) {
            case SESSION_REMOTE_OPEN:
                event.getSession().open();
                break;
            case LINK_REMOTE_OPEN:
                if (listener != null && isOpen()) {
                    event.getLink().setContext(listener.attached(this, event.getLink()));
                }
                break;
            case DELIVERY:
                if (link != null && link.isAttached()) {
                    link.updated(event.getDelivery());
                }
                break;
            case LINK_REMOTE_DETACH:
            case LINK_REMOTE_CLOSE:
                if (link != null) {
                    link.detached(event.getType() == Event.Type.LINK_REMOTE_CLOSE);
                }
                break;
            case SESSION_REMOTE_CLOSE:
                end(describe(event.getSession().getRemoteCondition(), "it ended its session"));
                break;
            case CONNECTION_REMOTE_CLOSE:
                disconnect(describe(connection.getRemoteCondition(), "it closed the connection"));
                break;
            case TRANSPORT_ERROR:
                disconnect(describe(transport.getCondition(), "it broke the protocol"));
                break;
            default:
                break;
        }
    }

    public static String describe(ErrorCondition error, String otherwise) {
        if (error == null || error.getCondition() == null) {
            return otherwise;
        }
        return Failures.printable(
                error.getDescription() != null
                        ? error.getDescription()
                        : error.getCondition().toString());
    }

    private void write(OutputStream output) {
        byte[] bytes = new byte[4 * FRAME_BYTES];
        try {
            for (int count = output(bytes); count > 0; count = output(bytes)) {
                output.write(bytes, 0, count);
            }
        } catch (IOException | InterruptedException | RuntimeException | Error failure) {
            disconnect(Failures.describe(failure));
        }
    }

    /** Waits for output. Returns 0 when there will be no more. */
    private synchronized int output(byte[] bytes) throws InterruptedException {
        while (!disconnected && transport.pending() == 0) {
            wait();
        }
        int count = 0;
        while (!disconnected && count < bytes.length && transport.pending() > 0) {
            ByteBuffer head = transport.head();
            int size = Math.min(head.remaining(), bytes.length - count);
            head.get(bytes, count, size);
            transport.pop(size);
            count += size;
        }
        return count;
    }

    private void end(String reason) {
        if (isOpen()) {
            endReason = reason;
            connection.close();
        }
        notifyAll();
    }

    private synchronized void disconnect(String reason) {
        end(reason);
        disconnected = true;
        try {
            socket.close(); // Not the TLS socket, whose close can wait for the peer.
        } catch (IOException failure) {
            Log.CONNECTOR.log(Level.FINE, "cannot close the socket", failure);
        }
    }

    private static long now() {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
    }
}
