package busbridge.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class UrlsTest {
    private static final String LIST = "failover:(amqp://a?amqp.vhost=A,amqp://b)";
    private static final String ONCE =
            "failover.maxReconnectAttempts=0&failover.startupMaxReconnectAttempts=1";

    @Test
    void aFailoverListIsTriedOnceUnlessTheUrlSaysOtherwise() {
        assertEquals(LIST + "?" + ONCE, Urls.withoutReconnection(LIST));
        assertEquals(LIST + "?x=1&" + ONCE, Urls.withoutReconnection(LIST + "?x=1"));
        for (String kept : new String[] {"amqp://a", LIST + "?failover.maxReconnectAttempts=9"}) {
            assertEquals(kept, Urls.withoutReconnection(kept));
        }
    }

    @Test
    void onlyAListReconnects() {
        assertTrue(Urls.reconnects(LIST));
        assertTrue(Urls.reconnects(LIST + "?failover.maxReconnectAttempts=05"));
        assertFalse(Urls.reconnects(Urls.withoutReconnection(LIST)));
        assertFalse(Urls.reconnects("amqps://a"));
    }

    @Test
    void threadsAreSharedUnlessTheUrlSaysOtherwise() {
        String option = "transport.sharedEventLoopThreads=";
        assertTrue(Urls.withSharedThreads("amqp://a").startsWith("amqp://a?" + option));
        assertTrue(Urls.withSharedThreads(LIST).startsWith(LIST + "?failover.nested." + option));
        String own = "failover:(amqp://a?" + option + "-1)";
        assertEquals(own, Urls.withSharedThreads(own));
    }
}
