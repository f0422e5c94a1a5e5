package busbridge.common;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

import javax.jms.JMSException;

class FailuresTest {
    @Test
    void addsOnlyTheCausesThatSaySomethingNew() {
        JMSException failure = new JMSException("send failed: no route");
        failure.setLinkedException(new Exception("no route", new Exception("host\ndown")));
        assertEquals("send failed: no route: host down", Failures.describe(failure));
    }

    @Test
    void boundsLongTextsAndCircularCauses() {
        Exception first = new Exception(new String(new char[5000]).replace('\0', 'x'));
        first.initCause(new Exception("again", first));
        assertEquals(1000, Failures.describe(first).length());
    }
}
