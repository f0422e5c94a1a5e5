package busbridge.jms.provider;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.mq.constants.CMQC;
import com.ibm.mq.jmqi.JmqiDefaultPropertyHandler;
import com.ibm.mq.jmqi.JmqiDefaultThreadPoolFactory;
import com.ibm.mq.jmqi.JmqiEnvironment;
import com.ibm.mq.jmqi.JmqiFactory;
import com.ibm.msg.client.wmq.common.internal.Reason;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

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

    @ParameterizedTest
    @CsvSource(
            delimiter = '=',
            value = {
                CMQC.MQRC_Q_FULL + "=wait, amqp:resource-limit-exceeded",
                CMQC.MQRC_STORAGE_MEDIUM_FULL + "=wait, amqp:resource-limit-exceeded",
                CMQC.MQRC_CLUSTER_RESOLUTION_ERROR + "=wait, amqp:internal-error",
                CMQC.MQRC_PUT_INHIBITED + "=wait, amqp:internal-error",
                CMQC.MQRC_CONNECTION_BROKEN + "=wait, amqp:internal-error",
                CMQC.MQRC_MSG_TOO_BIG_FOR_Q + "=set aside, amqp:internal-error",
                CMQC.MQRC_MSG_TOO_BIG_FOR_Q_MGR + "=set aside, amqp:internal-error",
                CMQC.MQRC_DATA_LENGTH_ERROR + "=set aside, amqp:internal-error",
                CMQC.MQRC_PERSISTENT_NOT_ALLOWED + "=set aside, amqp:internal-error",
                CMQC.MQRC_HEADER_ERROR + "=set aside, amqp:internal-error",
                CMQC.MQRC_SOURCE_CCSID_ERROR + "=set aside, amqp:internal-error",
                CMQC.MQRC_UNKNOWN_OBJECT_NAME + "=set aside, amqp:not-found",
                CMQC.MQRC_UNKNOWN_REMOTE_Q_MGR + "=set aside, amqp:not-found"
            })
    void goesByIbmMqsReason(int reason, String expected) throws Exception {
        JmqiEnvironment environment =
                JmqiFactory.getInstance(
                        new JmqiDefaultThreadPoolFactory(), new JmqiDefaultPropertyHandler());
        assertEquals(
                expected,
                treatment(
                        Reason.createException(
                                "JMSWMQ2007", reason, CMQC.MQCC_FAILED, environment)));
    }

    @Test
    void readsTheBusesCodesInTheCauses() {
        assertEquals("wait, amqp:resource-limit-exceeded", treatment(atCommit("CWSIK0025E: full")));
        assertEquals("set aside, amqp:internal-error", treatment(atCommit("CWSIK0017E: closed")));
    }
}
