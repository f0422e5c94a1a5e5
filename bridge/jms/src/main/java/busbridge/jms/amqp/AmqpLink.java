package busbridge.jms.amqp;

import busbridge.common.Failures;
import busbridge.jms.settings.Log;

import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.transport.ErrorCondition;
import org.apache.qpid.proton.engine.Delivery;
import org.apache.qpid.proton.engine.EndpointState;
import org.apache.qpid.proton.engine.Link;

/** A link that the bridge attached. Guarded by the bridge's monitor. */
public abstract class AmqpLink {
    protected final BridgeConnection bridge;
    protected final Link link;
    public final String address;
    private boolean ended;

    protected AmqpLink(BridgeConnection bridge, Link link, String address) {
        this.bridge = bridge;
        this.link = link;
        this.address = address == null ? "" : address;
    }

    /** On the reading thread: a delivery arrived, grew, or got its outcome. */
    protected abstract void updated(Delivery delivery);

    /** Called once. `finished` means that the bridge closed it without an error. */
    protected void ended(boolean finished) {}

    public final boolean isAttached() {
        synchronized (bridge) {
            return !ended && bridge.isOpen();
        }
    }

    /** A property of the bridge's attach, or null. */
    protected final Object property(Symbol key) {
        return link.getRemoteProperties() == null ? null : link.getRemoteProperties().get(key);
    }

    /** Answers the attach. */
    public final void open() {
        synchronized (bridge) {
            if (isAttached()) {
                link.setSource(link.getRemoteSource());
                link.setTarget(link.getRemoteTarget());
                link.open();
                bridge.notifyAll();
            }
        }
    }

    /** The bridge shows the reason, and attaches again after a while. */
    public final void fail(Symbol condition, String reason) {
        synchronized (bridge) {
            if (!isAttached()) {
                return;
            }
            link.setCondition(new ErrorCondition(condition, reason));
            end(true, false);
        }
        Log.CONNECTOR.warning(Failures.printable(address) + ": " + reason);
    }

    /** On the reading thread. A detach that only answers our own does not count as finished. */
    public final void detached(boolean closed) {
        if (!ended) {
            end(
                    closed,
                    closed && BridgeConnection.describe(link.getRemoteCondition(), null) == null);
        }
        link.free();
    }

    private void end(boolean close, boolean finished) {
        ended = true;
        if (link.getLocalState() == EndpointState.UNINITIALIZED) {
            link.open(); // With no terminus, which refuses it.
        }
        if (close) {
            link.close();
        } else {
            link.detach();
        }
        ended(finished);
        bridge.notifyAll();
    }
}
