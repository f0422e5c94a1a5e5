package busbridge.adapter;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import busbridge.common.Failures;

import org.junit.jupiter.api.Test;

import javax.jms.JMSException;

class AccountTest {
    @Test
    void aBadUrlIsNotQuoted() {
        Account account =
                new Account("amqps://a b?transport.keyStorePassword=hush", null, null, null);
        assertFalse(
                Failures.describe(assertThrows(JMSException.class, account::connect))
                        .contains("hush"));
    }
}
