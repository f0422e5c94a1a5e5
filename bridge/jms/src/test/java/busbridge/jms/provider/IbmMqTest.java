package busbridge.jms.provider;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import busbridge.common.Address;

import com.ibm.mq.jms.MQQueue;
import com.ibm.mq.jms.MQTopic;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;

/** Against IBM's own destination classes. */
class IbmMqTest {
    private Dialect dialect;

    @BeforeEach
    void recognise() throws JMSException {
        dialect = Dialect.of(new MQQueue("STATE"));
    }

    @ParameterizedTest
    @CsvSource({
        "queue://PAY, PAY, '', 0, 1208",
        "queue://PAY@QM1, PAY, QM1, 0, 1208",
        "queue://A\\/B, A/B, '', 0, 1208",
        "queue://PAY@QM1?CCSID=500&targetClient=1, PAY, QM1, 1, 500"
    })
    void queuesGoThereAndBack(String text, String name, String manager, int client, int ccsid)
            throws JMSException {
        MQQueue queue = new MQQueue(dialect.name(Address.parse(text, false)));
        assertEquals(name, queue.getBaseQueueName());
        assertEquals(manager, queue.getBaseQueueManagerName());
        assertEquals(client, queue.getTargetClient());
        assertEquals(ccsid, queue.getCCSID());
        assertEquals(text, dialect.address(queue).toString());
    }

    @ParameterizedTest
    @ValueSource(strings = {"prices/eur", "why?persistence=1", "100%3F", "a@b"})
    void topicsGoThereAndBack(String name) throws JMSException {
        MQTopic topic = new MQTopic(dialect.name(new Address(true, name, null, null)));
        assertEquals(name, topic.getBaseTopicName());
        assertEquals(name, dialect.address(topic).name);
    }

    @Test
    void anAddressCannotSetOtherProperties() {
        Address address = Address.parse("Q?CCSID=1\\&mdWriteEnabled=true", false);
        assertThrows(InvalidDestinationException.class, () -> dialect.name(address));
    }

    @Test
    void aQueueIsRecognisedUnderItsManagersName() throws JMSException {
        assertTrue(dialect.same(new MQQueue("queue://QM1/STATE?CCSID=500"), new MQQueue("STATE")));
    }
}
