package shop;

import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.ejb.TransactionAttribute;
import javax.ejb.TransactionAttributeType;
import javax.inject.Inject;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;

/** Answers requests, outside any transaction, through the default factory. */
@MessageDriven
@TransactionAttribute(TransactionAttributeType.NOT_SUPPORTED)
public class QuoteMDB implements MessageListener {
    @Inject private JMSContext context;

    @Override
    public void onMessage(Message message) {
        try {
            context.createProducer()
                    .setJMSCorrelationID(message.getJMSMessageID())
                    .send(message.getJMSReplyTo(), "price of " + message.getBody(String.class));
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }
}
