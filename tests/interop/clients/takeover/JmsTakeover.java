import jakarta.jms.*;

import org.apache.qpid.jms.JmsConnectionFactory;

/** Sends, waits for a line of input while the bridge dies, and goes on with the same objects. */
public class JmsTakeover {
    public static void main(String[] arguments) throws Exception {
        try (Connection connection = new JmsConnectionFactory(arguments[0]).createConnection()) {
            connection.start();
            Session session = connection.createSession();
            Topic topic = session.createTopic("news");
            MessageProducer producer = session.createProducer(topic);
            session.createDurableConsumer(topic, "reader").close();
            producer.send(session.createTextMessage("before"));
            System.out.println("sent");

            System.in.read();
            producer.send(session.createTextMessage("after"));
            MessageConsumer subscriber = session.createDurableConsumer(topic, "reader");
            for (int i = 0; i < 2; i++)
                System.out.println(subscriber.receive(60_000).getBody(String.class));
        }
    }
}
