package busbridge.jms.state;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class RequestsTest {
    private final Request request = new Request("ID:1", "7", "own id", 7L, "Home", 1000);
    private final Requests requests = new Requests();

    @BeforeEach
    void remember() {
        requests.add(request);
    }

    @Test
    void aReplyGetsTheRequestersOwnFormOfTheIdThatItCarries() {
        assertEquals("own id", requests.find("ID:1").correlationFor("ID:1"));
        assertEquals(7L, requests.find("7").correlationFor("7"));
        assertNull(requests.find(null));
    }

    @Test
    void aCorrelationIdIsTakenWhileAnotherRequesterWaitsOnIt() {
        assertFalse(requests.isTaken("7", 7L, "Home"));
        assertTrue(requests.isTaken("7", 7L, "Elsewhere"));
        assertTrue(requests.isTaken("7", "7", "Home"));
        request.answered = true;
        assertFalse(requests.isTaken("7", 7L, "Elsewhere"));
        assertTrue(requests.isTaken("ID:1", "ID:1", "Home"));
    }

    @Test
    void aRequestIsOpenWhileItIsRecentAndUnanswered() {
        assertEquals(1, requests.unansweredSince(1000));
        assertEquals(0, requests.unansweredSince(1001));
        request.answered = true;
        assertEquals(0, requests.unansweredSince(0));
    }

    @Test
    void forgettingARequestKeepsANewerOneWithItsCorrelationId() {
        Request newer = new Request("ID:2", "7", null, 7L, "Home", 1000);
        requests.add(newer);
        requests.remove(request);
        assertNull(requests.find("ID:1"));
        assertSame(newer, requests.find("7"));
    }
}
