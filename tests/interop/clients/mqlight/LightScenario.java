import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;

import com.ibm.mqlight.api.*;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Blocking calls over IBM's callbacks. */
abstract class LightScenario extends Scenario {
    static final SendOptions RELIABLY = SendOptions.builder().setQos(QOS.AT_LEAST_ONCE).build();

    private final List<Client> clients = new ArrayList<>();

    /** Waits for one operation to complete, and throws its error. */
    static void complete(Consumer<CompletionListener<Void>> operation) throws Exception {
        BlockingQueue<Object> results = new LinkedBlockingQueue<>();
        operation.accept(
                new CompletionListener<>() {
                    @Override
                    public void onSuccess(NonBlockingClient client, Void context) {
                        results.add("done");
                    }

                    @Override
                    public void onError(NonBlockingClient client, Void context, Exception failure) {
                        results.add(failure);
                    }
                });
        if (next(results) instanceof Exception failure) {
            throw failure;
        }
    }

    static final class Inbox extends DestinationAdapter<Void> {
        final BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();

        @Override
        public void onMessage(NonBlockingClient client, Void context, Delivery delivery) {
            deliveries.add(delivery);
        }

        @Override
        public void onMalformed(
                NonBlockingClient client, Void context, MalformedDelivery delivery) {
            deliveries.add(delivery);
        }

        /** Returns the last of them. */
        Delivery expect(String... texts) throws InterruptedException {
            Delivery delivery = null;
            for (String text : texts) {
                delivery = next(deliveries);
                assertEquals(text, ((StringDelivery) delivery).getData());
            }
            return delivery;
        }

        void expectQuiet() throws InterruptedException {
            assertNull(deliveries.poll(200, TimeUnit.MILLISECONDS));
        }
    }

    static final class Client extends NonBlockingClientAdapter<Void> {
        /** "started", "retrying", "stopped", or the exception that stopped the client. */
        final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

        NonBlockingClient api;

        @Override
        public void onStarted(NonBlockingClient client, Void context) {
            events.add("started");
        }

        @Override
        public void onRetrying(NonBlockingClient client, Void context, ClientException cause) {
            events.add("retrying");
        }

        @Override
        public void onStopped(NonBlockingClient client, Void context, ClientException cause) {
            events.add(cause == null ? "stopped" : cause);
        }

        Inbox subscribe(String pattern, SubscribeOptions.SubscribeOptionsBuilder options)
                throws Exception {
            Inbox inbox = new Inbox();
            complete(done -> api.subscribe(pattern, options.build(), inbox, done, null));
            return inbox;
        }

        void send(String topic, String... texts) throws Exception {
            for (String text : texts) {
                complete(done -> api.send(topic, text, null, RELIABLY, done, null));
            }
        }

        void stop() throws Exception {
            complete(done -> api.stop(done, null));
        }
    }

    static SubscribeOptions.SubscribeOptionsBuilder atLeastOnce() {
        return SubscribeOptions.builder().setQos(QOS.AT_LEAST_ONCE);
    }

    static SubscribeOptions.SubscribeOptionsBuilder lasting() {
        return atLeastOnce().setTtl(3_600_000);
    }

    Client create(ClientOptions.ClientOptionsBuilder options) throws IOException {
        Client client = new Client();
        client.api =
                NonBlockingClient.create(
                        CaseRunner.ask("mqlight_url"), options.build(), client, null);
        clients.add(client);
        return client;
    }

    Client start(String role) throws Exception {
        Client client =
                create(ClientOptions.builder().setId(role + Integer.toHexString(name.hashCode())));
        assertEquals("started", next(client.events));
        return client;
    }

    @Override
    public void close() {
        for (Client client : clients) {
            try {
                client.stop();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }
    }
}
