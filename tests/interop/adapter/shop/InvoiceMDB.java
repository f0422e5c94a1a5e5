package shop;

import javax.ejb.ActivationConfigProperty;
import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageListener;

/** Names its destination itself. */
@MessageDriven(
        activationConfig =
                @ActivationConfigProperty(
                        propertyName = "destinationLookup",
                        propertyValue = "jms/Invoices"))
public class InvoiceMDB implements MessageListener {

    @Override
    public void onMessage(Message message) {
        try {
            Events.add("invoiced", Integer.parseInt(message.getBody(String.class)));
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }
}
