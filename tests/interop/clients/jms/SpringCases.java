import static org.junit.Assert.*;

import jakarta.jms.*;

import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

public class SpringCases extends JmsScenario {
    private final DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
    private final BlockingQueue<String> heard = new LinkedBlockingQueue<>();
    private JmsTemplate template;

    @Override
    void prepare() throws Exception {
        super.prepare();
        template = new JmsTemplate(factory());
        template.setReceiveTimeout(PATIENCE);
        container.setConnectionFactory(factory());
        container.setDestinationName(name);
        container.setReceiveTimeout(50);
    }

    private void listen(SessionAwareMessageListener<TextMessage> listener) {
        container.setMessageListener(listener);
        container.afterPropertiesSet();
        container.start();
    }

    @Override
    public void close() {
        container.shutdown();
        super.close();
    }

    /** Each call opens a connection, so each receive leaves its prefetched messages behind. */
    public void theTemplateSendsAndReceivesOneAtATime() throws Exception {
        for (int i = 0; i < 10; i++) {
            template.convertAndSend(name, "" + i);
        }
        for (int i = 0; i < 10; i++) {
            Message message = template.receive(name);
            assertEquals("" + i, message.getBody(String.class));
            assertDeliveryCount(1, message);
        }
    }

    public void theTemplateRequestsThroughACachingFactory() throws Exception {
        listen((request, own) -> send(own, request.getJMSReplyTo(), "re: " + request.getText()));
        CachingConnectionFactory caching = new CachingConnectionFactory(factory());
        template.setConnectionFactory(caching);
        for (String text : List.of("1", "2")) {
            Message reply = template.sendAndReceive(name, own -> own.createTextMessage(text));
            assertEquals("re: " + text, reply.getBody(String.class));
        }
        caching.destroy();
    }

    public void aTransactedContainerRetriesWhatFailed() throws Exception {
        container.setSessionTransacted(true);
        container.setErrorHandler(failure -> {});
        listen(
                (message, own) -> {
                    heard.add(message.getText() + message.getIntProperty("JMSXDeliveryCount"));
                    if (message.getText().equals("a") && !message.getJMSRedelivered()) {
                        throw new JMSException("not yet");
                    }
                });
        send(queue, "a", "b");
        assertEquals(List.of("a1", "a2", "b1"), List.of(next(heard), next(heard), next(heard)));
        awaitAnswer(0, "depth", name);
    }

    public void concurrentListenersShareADurableSubscription() throws Exception {
        session.createSharedDurableConsumer(topic, name).close();
        send(topic, "1", "2", "3");
        container.setPubSubDomain(true);
        container.setSubscriptionShared(true);
        container.setSubscriptionDurable(true);
        container.setSubscriptionName(name);
        container.setConcurrentConsumers(3);
        listen((message, own) -> heard.add(message.getText()));
        assertEquals(
                List.of("1", "2", "3"),
                List.of(next(heard), next(heard), next(heard)).stream().sorted().toList());
    }
}
