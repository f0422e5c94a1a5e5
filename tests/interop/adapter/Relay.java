package relay;

import javax.annotation.Resource;
import javax.ejb.ActivationConfigProperty;
import javax.ejb.MessageDriven;
import javax.ejb.MessageDrivenContext;
import javax.jms.ConnectionFactory;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.JMSRuntimeException;
import javax.jms.Message;
import javax.jms.MessageListener;
import javax.jms.Queue;

/** Passes each message on in its transaction, and rolls back the first attempt. */
@MessageDriven(
        activationConfig = {
            @ActivationConfigProperty(propertyName = "destination", propertyValue = "In"),
            @ActivationConfigProperty(propertyName = "maxConcurrency", propertyValue = "2")
        })
public class Relay implements MessageListener {
    @Resource(lookup = "java:/jms/Factory")
    private ConnectionFactory factory;

    @Resource(lookup = "java:/jms/Out")
    private Queue out;

    @Resource private MessageDrivenContext bean;

    @Override
    public void onMessage(Message message) {
        try (JMSContext context = factory.createContext()) {
            int attempt = message.getIntProperty("JMSXDeliveryCount");
            context.createProducer()
                    .send(out, message.getBody(String.class) + ", attempt " + attempt);
            if (attempt == 1) {
                bean.setRollbackOnly();
            }
        } catch (JMSException failure) {
            throw new JMSRuntimeException(failure.getMessage(), failure.getErrorCode(), failure);
        }
    }
}
