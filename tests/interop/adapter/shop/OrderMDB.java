package shop;

import javax.annotation.Resource;
import javax.ejb.ActivationConfigProperty;
import javax.ejb.EJBException;
import javax.ejb.MessageDriven;
import javax.inject.Inject;
import javax.jms.JMSConnectionFactory;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageListener;
import javax.jms.Queue;

/** Takes European orders, and sends an invoice. A negative number is poison. */
@MessageDriven(
        activationConfig =
                @ActivationConfigProperty(
                        propertyName = "messageSelector",
                        propertyValue = "region = 'EU'"))
public class OrderMDB implements MessageListener {
    @Inject
    @JMSConnectionFactory("jms/Shop")
    private JMSContext context;

    @Resource(lookup = "jms/Invoices")
    private Queue invoices;

    @Override
    public void onMessage(Message message) {
        try {
            int order = ((MapMessage) message).getInt("order");
            Events.add("processed", order);
            context.createProducer().send(invoices, Integer.toString(order));
            if (order < 0) {
                throw new EJBException("order " + order + " is poison");
            }
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }
}
