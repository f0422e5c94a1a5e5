package busbridge.adapter;

import busbridge.common.Failures;
import busbridge.common.Threads;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.logging.Logger;

import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageListener;
import javax.resource.ResourceException;
import javax.resource.spi.endpoint.MessageEndpoint;
import javax.resource.spi.endpoint.MessageEndpointFactory;

/** Delivers one destination to one message-driven bean, with a connection for each thread. */
final class Activation {
    private static final Logger LOG = Logger.getLogger("busbridge.adapter");
    private static final long RETRY_MILLISECONDS = 1000, STOP_SECONDS = 30;

    private final MessageEndpointFactory endpoints;
    private final ActivationSettings settings;
    private final Method onMessage;
    private final boolean transacted;
    private final String privateSubscription = "activation-" + UUID.randomUUID();
    private final List<Receiver> receivers = new ArrayList<>();
    private final CountDownLatch stopped = new CountDownLatch(1);
    private final AtomicReference<String> lastProblem = new AtomicReference<>();

    // Kept once they are found, as only the deploying thread can see an application's JNDI names.
    private volatile Account account;
    private volatile Destination source;

    Activation(MessageEndpointFactory endpoints, ActivationSettings settings)
            throws ResourceException {
        this.endpoints = endpoints;
        this.settings = settings;
        try {
            onMessage = MessageListener.class.getMethod("onMessage", Message.class);
            transacted = endpoints.isDeliveryTransacted(onMessage);
        } catch (NoSuchMethodException other) {
            throw new ResourceException("the bean is no MessageListener", other);
        }
    }

    /** The first consumer attaches here if it can, so that a started application misses nothing. */
    void start() {
        while (receivers.size() < settings.concurrency()) {
            receivers.add(new Receiver());
        }
        try {
            receivers.get(0).attach();
        } catch (JMSException failure) {
            report(failure);
        }
        // Not the server's work manager: on Liberty, threads that wait would starve its requests.
        receivers.forEach(receiver -> Threads.start("receiver", receiver::run));
    }

    /** Waits for the deliveries under way. */
    void stop() {
        stopped.countDown();
        receivers.forEach(Receiver::release);
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(STOP_SECONDS);
        try {
            for (Receiver receiver : receivers) {
                receiver.ended.await(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
            }
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    /** Each problem is logged once, however many threads meet it, and however often. */
    private void report(Throwable failure) {
        String problem = Failures.describe(failure);
        if (stopped.getCount() > 0 && !problem.equals(lastProblem.getAndSet(problem))) {
            LOG.warning(subject() + " failed, and is tried again: " + problem);
        }
    }

    private String subject() {
        return "receiving from '" + Failures.printable(settings.destinationName()) + "'";
    }

    private final class Receiver {
        final CountDownLatch ended = new CountDownLatch(1);
        private PhysicalConnection connection;
        private MessageConsumer consumer;
        private boolean delivering, released;

        void attach() throws JMSException {
            if (account == null) {
                account = settings.account(settings.getResourceAdapter());
            }
            if (source == null) {
                source = settings.lookUpDestination();
            }
            Destination resolved = source != null ? source : settings.addressedDestination();
            PhysicalConnection opened = new PhysicalConnection(account);
            try {
                consumer =
                        settings.createConsumer(
                                opened.session.session(), account, resolved, privateSubscription);
            } catch (JMSException failure) {
                opened.release();
                throw failure;
            }
            synchronized (this) {
                connection = opened;
            }
        }

        private synchronized void detach() {
            if (connection != null) {
                connection.release();
                connection = null;
            }
        }

        /** Closing the connection ends a receive that waits. */
        synchronized void release() {
            released = true;
            if (!delivering) {
                detach();
            }
        }

        /** False once it is to stop. */
        private synchronized boolean setDelivering(boolean now) {
            delivering = now;
            return !released;
        }

        private synchronized PhysicalConnection current() {
            return connection;
        }

        void run() {
            Thread.currentThread().setContextClassLoader(Activation.class.getClassLoader());
            try {
                while (setDelivering(false)) {
                    try {
                        receive();
                    } catch (Exception | LinkageError failure) {
                        report(failure);
                        detach();
                        stopped.await(RETRY_MILLISECONDS, TimeUnit.MILLISECONDS);
                    }
                }
            } catch (InterruptedException interrupted) {
                Thread.currentThread().interrupt();
            } finally {
                detach();
                ended.countDown();
            }
        }

        /** The endpoint comes first, so that no delivery fails for the lack of one. */
        private void receive() throws Exception {
            if (current() == null) {
                attach();
            }
            PhysicalConnection used = current();
            if (used == null) {
                return;
            }
            MessageEndpoint endpoint = endpoints.createEndpoint(transacted ? used.session : null);
            try {
                if (lastProblem.getAndSet(null) != null) {
                    LOG.info(subject() + " works again");
                }
                for (boolean sound = true; sound && setDelivering(false); ) {
                    Message message = used.session.receive(consumer::receive, false);
                    if (message == null) {
                        throw new JMSException("the connection to the bridge ended");
                    }
                    sound = setDelivering(true) && deliver(used, endpoint, message);
                }
            } finally {
                endpoint.release();
            }
        }

        /**
         * The container's branch, if it starts one, takes over the receive. False if the bean
         * threw, which the container logs; its endpoint is then not used again.
         */
        private boolean deliver(PhysicalConnection used, MessageEndpoint endpoint, Message message)
                throws Exception {
            boolean returned = false;
            endpoint.beforeDelivery(onMessage);
            try {
                ((MessageListener) endpoint).onMessage(message);
                returned = true;
            } catch (RuntimeException | Error thrown) {
                LOG.fine(() -> "a delivery failed: " + Failures.describe(thrown));
            }
            try {
                endpoint.afterDelivery();
            } catch (ResourceException | RuntimeException thrown) {
                LOG.warning(
                        subject() + ": a delivery did not commit: " + Failures.describe(thrown));
                returned = false;
            }
            used.session.endLocal(returned);
            if (used.session.isInUse()) {
                throw new JMSException("the server left a delivery's transaction unfinished");
            }
            return returned;
        }
    }
}
