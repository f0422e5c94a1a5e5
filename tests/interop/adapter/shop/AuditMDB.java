package shop;

import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;

/** Has a durable subscription. */
@MessageDriven
public class AuditMDB implements MessageListener {

    @Override
    public void onMessage(Message message) {
        try {
            Events.add("audited", message.getBody(Orders.Placed.class).order);
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }
}
