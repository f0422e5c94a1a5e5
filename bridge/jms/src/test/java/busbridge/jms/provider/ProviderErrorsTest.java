package busbridge.jms.provider;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.MessageFormatException;
import javax.jms.ResourceAllocationException;

class ProviderErrorsTest {
    private static String treatment(Throwable failure) {
        return (ProviderErrors.isPermanent(failure) ? "set aside, " : "wait, ")
                + ProviderErrors.condition(failure);
    }

    private static JMSException atCommit(String cause) {
        JMSException failure = new JMSException("the commit failed");
        failure.setLinkedException(new Exception(cause));
        return failure;
    }

    @Test
    void goesByTheClassWhereJmsHasOne() {
        assertEquals("set aside, amqp:not-found", treatment(new InvalidDestinationException("")));
        assertEquals("set aside, amqp:internal-error", treatment(new MessageFormatException("")));
        assertEquals(
                "wait, amqp:resource-limit-exceeded",
                treatment(new ResourceAllocationException("")));
        assertEquals("wait, amqp:internal-error", treatment(new JMSException("unknown")));
    }

    @Test
    void readsTheBusesCodesInTheCauses() {
        assertEquals("wait, amqp:resource-limit-exceeded", treatment(atCommit("CWSIK0025E: full")));
        assertEquals("set aside, amqp:internal-error", treatment(atCommit("CWSIK0017E: closed")));
    }
}
