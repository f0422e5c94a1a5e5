package shop;

import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;

/** Has a subscription that is not durable. */
@MessageDriven
public class NewsMDB implements MessageListener {

    @Override
    public void onMessage(Message message) {
        try {
            Events.add("news", Integer.parseInt(message.getBody(String.class)));
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }
}
