package busbridge.jms;

import org.apache.qpid.proton.amqp.Symbol;
import org.apache.qpid.proton.amqp.transport.AmqpError;
import org.apache.qpid.proton.amqp.transport.ErrorCondition;
import org.apache.qpid.proton.engine.Delivery;
import org.apache.qpid.proton.engine.EndpointState;
import org.apache.qpid.proton.engine.Link;

import javax.jms.InvalidDestinationException;

/** A link that the bridge attached. Guarded by the bridge's monitor. */
abstract class BridgeLink {
    final Bridge bridge;
    final Link link;
    final String address;
    private boolean ended;

    BridgeLink(Bridge bridge, Link link, String address) {
        this.bridge = bridge;
        this.link = link;
        this.address = address == null ? "" : address;
    }

    /** On the reading thread: a delivery arrived, grew, or got its outcome. */
    abstract void updated(Delivery delivery);

    /** Called once. `finished` means that the bridge closed it without an error. */
    void ended(boolean finished) {}

    final boolean isAttached() {
        synchronized (bridge) {
            return !ended && bridge.isOpen();
        }
    }

    /** Answers the attach. */
    final void open() {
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
    final void fail(Throwable failure) {
        Symbol condition =
                Failures.isFull(failure)
                        ? AmqpError.RESOURCE_LIMIT_EXCEEDED
                        : failure instanceof InvalidDestinationException
                                ? AmqpError.NOT_FOUND
                                : AmqpError.INTERNAL_ERROR;
        String reason = Failures.describe(failure);
        synchronized (bridge) {
            if (!isAttached()) {
                return;
            }
            link.setCondition(new ErrorCondition(condition, reason));
            end(true, false);
        }
        Connector.LOG.warning(Failures.printable(address) + ": " + reason);
    }

    /** On the reading thread. After our own detach this is only the echo, and finishes nothing. */
    final void detached(boolean closed) {
        if (!ended) {
            end(closed, closed && Bridge.describe(link.getRemoteCondition(), null) == null);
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
