package busbridge.adapter;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import busbridge.common.Failures;

import org.junit.jupiter.api.Test;

import javax.jms.JMSException;

class AccountTest {
    private static final String ONCE =
            "failover.maxReconnectAttempts=0&failover.startupMaxReconnectAttempts=1";

    @Test
    void aFailoverListIsTriedOnceUnlessTheUrlSaysOtherwise() {
        String list = "failover:(amqp://a?amqp.vhost=A,amqp://b)";
        assertEquals(list + "?" + ONCE, Account.withoutReconnection(list));
        assertEquals(list + "?x=1&" + ONCE, Account.withoutReconnection(list + "?x=1"));
        for (String kept : new String[] {"amqp://a", list + "?failover.maxReconnectAttempts=9"}) {
            assertEquals(kept, Account.withoutReconnection(kept));
        }
    }

    @Test
    void aBadUrlIsNotQuoted() {
        Account account =
                new Account("amqps://a b?transport.keyStorePassword=hush", null, null, null);
        assertFalse(
                Failures.describe(assertThrows(JMSException.class, account::connect))
                        .contains("hush"));
    }
}
