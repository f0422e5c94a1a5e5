package busbridge.jms.provider;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;

import javax.jms.JMSException;
import javax.jms.Message;

class SenderOrderTest {
    /** `name` is a sender's letter and the engine's number. The ids have Liberty's forms. */
    private static Message message(String name) {
        String id =
                String.format(
                        "ID:%032x%016x", (int) name.charAt(0), Long.parseLong(name.substring(1)));
        return (Message)
                Proxy.newProxyInstance(
                        Message.class.getClassLoader(),
                        new Class<?>[] {Message.class},
                        (proxy, method, arguments) ->
                                method.getName().equals("getJMSMessageID")
                                        ? id
                                        : "15DC4A6E5FD22FB2_" + name.substring(1));
    }

    @Test
    void nothingIsHeldForAnotherProvider() throws JMSException {
        SenderOrder<String> order = new SenderOrder<>(new Dialect());
        assertEquals("a2", order.exchange(message("a2"), "a2"));
        assertNull(order.last());
    }

    @ParameterizedTest
    @CsvSource({
        "a8 a10 a9 a11, '[a8, a9, a10, a11]'",
        "a3 a1 a2, '[a1, a2, a3]'",
        "a5 b2 b3 a6, '[a5, b2, b3, a6]'"
    })
    void eachSendersOrderIsRestored(String received, String expected) throws JMSException {
        SenderOrder<String> order = new SenderOrder<>(new IntegrationBus());
        List<String> batch = new ArrayList<>();
        for (String name : received.split(" ")) {
            batch.add(order.exchange(message(name), name));
        }
        batch.add(order.last());
        assertNull(batch.remove(0));
        assertEquals(expected, batch.toString());
    }
}
