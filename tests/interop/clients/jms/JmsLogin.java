import static org.junit.Assert.*;

import jakarta.jms.*;

import org.apache.qpid.jms.JmsConnectionFactory;

public class JmsLogin extends JmsScenario {
    @Override
    void prepare() {}

    private Connection logIn(String password) throws Exception {
        JmsConnectionFactory factory =
                factory(
                        "transport.trustStoreLocation=" + CaseRunner.ask("trust_store"),
                        "transport.trustStorePassword=" + CaseRunner.ask("password"));
        factory.setUsername(CaseRunner.ask("user"));
        factory.setPassword(password);
        return connect(factory);
    }

    public void logInOverTls() throws Exception {
        assertThrows(JMSSecurityException.class, () -> logIn("wrong"));
        session = logIn(CaseRunner.ask("password")).createSession();
        Topic own = session.createTopic(name);
        MessageConsumer consumer = session.createConsumer(own);
        String large = SAMPLE_TEXT.repeat(50_000);
        send(own, large);
        expectOnly(consumer, large);
        assertThrows(
                JMSSecurityException.class, () -> send(session.createQueue("Restricted"), "no"));
    }
}
