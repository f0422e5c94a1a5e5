package busbridge.jms.pull;

import busbridge.common.Failures;
import busbridge.jms.amqp.AmqpMessage;
import busbridge.jms.amqp.Codec;
import busbridge.jms.provider.EngineBeans;
import busbridge.jms.provider.Provider;
import busbridge.jms.provider.ProviderErrors;
import busbridge.jms.settings.Settings;
import busbridge.jms.state.Requests;

import org.apache.qpid.proton.amqp.messaging.AmqpValue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;

import javax.jms.Connection;
import javax.jms.JMSException;
import javax.management.JMException;
import javax.management.ObjectName;

/** Tells the bridge what is left on the provider, and what cannot be seen from here. */
final class Inventory {
    private static final long WAIT_MILLIS = 30_000, ECHO_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** The engine reads every message of a queue to list them. */
    private static final long LISTED_MESSAGES = 10_000;

    private final Settings settings;
    private final Provider provider;
    private final Requests requests;
    private final List<Puller> pullers;
    private final long start = System.nanoTime();
    private final EngineBeans beans = new EngineBeans();
    private final Set<String> unseen = new LinkedHashSet<>();

    Inventory(Settings settings, Provider provider, Requests requests, List<Puller> pullers) {
        this.settings = settings;
        this.provider = provider;
        this.requests = requests;
        this.pullers = pullers;
    }

    void send(PullLink link) {
        try {
            AmqpMessage message = new AmqpMessage();
            synchronized (Inventory.class) { // So that many questions take one connection.
                message.body.add(new AmqpValue(report()));
            }
            link.open();
            if (link.awaitCredit(WAIT_MILLIS) > 0) {
                link.send(message.encode(new Codec()));
                link.awaitAccepted(WAIT_MILLIS);
            }
        } catch (JMSException
                | JMException
                | IOException
                | InterruptedException
                | RuntimeException
                | Error failure) {
            link.fail(ProviderErrors.condition(failure), Failures.describe(failure));
        }
    }

    private Map<String, Object> report() throws JMSException, JMException, InterruptedException {
        Map<String, Object> report = new LinkedHashMap<>();
        long since =
                System.currentTimeMillis() - TimeUnit.SECONDS.toMillis(settings.requestSeconds);
        report.put("open_requests", requests.unansweredSince(since));
        if (beans.arePresent()) {
            report.put("queues", queues());
            report.put("subscriptions", subscriptions());
            report.put("prepared_transactions", beans.preparedTransactions());
        } else {
            unseen.add(
                    "queues, subscriptions and consumers, as the connector does not run in a"
                            + " Liberty server with the messaging engine");
        }
        report.put("unseen", new ArrayList<>(unseen));
        return report;
    }

    private List<Object> queues() throws JMSException, JMException {
        List<String> pulled = new ArrayList<>();
        for (Puller puller : pullers) {
            pulled.add(puller.consumedQueue());
        }
        List<Object> rows = new ArrayList<>();
        Connection connection = provider.connect();
        try {
            for (ObjectName queue : beans.queues()) {
                String name = beans.name(queue);
                if (!name.equals(provider.stateQueue.getQueueName())) {
                    rows.add(queue(connection, queue, name, Collections.frequency(pulled, name)));
                }
            }
        } finally {
            Provider.close(connection);
        }
        return rows;
    }

    private Map<String, Object> queue(
            Connection connection, ObjectName queue, String name, int ownConsumers)
            throws JMException {
        Map<String, Object> row = new LinkedHashMap<>();
        long depth = beans.depth(queue);
        row.put("name", name);
        row.put("depth", depth);
        // The engine keeps a delayed message locked until it is due.
        row.put(
                "delayed",
                depth > LISTED_MESSAGES ? null : (Object) beans.countInState(queue, "LOCKED"));
        try {
            row.put(
                    "consumers",
                    Math.max(0, provider.consumerCount(connection, name) - ownConsumers));
        } catch (ReflectiveOperationException | RuntimeException failure) {
            row.put("consumers", null);
            unseen.add("the consumers of queues: " + Failures.describe(failure));
        }
        return row;
    }

    private List<Object> subscriptions() throws JMException, InterruptedException {
        List<Object> rows = new ArrayList<>();
        for (EngineBeans.Subscription found : beans.subscriptions()) {
            Puller puller =
                    pullers.stream()
                            .filter(other -> other.key().equals(found.name))
                            .findAny()
                            .orElse(null);
            Map<String, Object> row = new LinkedHashMap<>();
            row.put("name", found.name);
            row.put("topic_space", found.topicSpace);
            row.put(
                    "depth",
                    found.depth > 0 && puller != null && holdsOnlyEchoes(puller) ? 0 : found.depth);
            row.put("pulled", puller != null);
            rows.add(row);
        }
        return rows;
    }

    /**
     * The subscriptions of a shared topic space are never empty while the bridge's side publishes.
     */
    private boolean holdsOnlyEchoes(Puller puller) throws InterruptedException {
        while (!puller.hadOnlyEchoesSince(start) && System.nanoTime() - start < ECHO_NANOS) {
            Thread.sleep(10);
        }
        return puller.hadOnlyEchoesSince(start);
    }
}
