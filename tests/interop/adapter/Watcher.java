package watchers;

import javax.annotation.Resource;
import javax.ejb.MessageDriven;
import javax.inject.Inject;
import javax.jms.JMSConnectionFactory;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.JMSRuntimeException;
import javax.jms.Message;
import javax.jms.MessageListener;
import javax.jms.Queue;

/** Writes what it gets to the journal. The test deploys copies under other names. */
@MessageDriven
public class Watcher implements MessageListener {
    @Inject
    @JMSConnectionFactory("jms/Shop")
    private JMSContext context;

    @Resource(lookup = "jms/Journal")
    private Queue journal;

    @Override
    public void onMessage(Message message) {
        try {
            String subscription = getClass().getSimpleName().substring(0, 4);
            context.createProducer().send(journal, subscription + message.getBody(String.class));
        } catch (JMSException failure) {
            throw new JMSRuntimeException(failure.getMessage(), failure.getErrorCode(), failure);
        }
    }
}
