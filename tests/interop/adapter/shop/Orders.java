package shop;

import javax.annotation.Resource;
import javax.ejb.EJB;
import javax.ejb.EJBException;
import javax.ejb.SessionContext;
import javax.ejb.Stateless;
import javax.inject.Inject;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.JMSConnectionFactory;
import javax.jms.JMSContext;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;

/** Writes a row, sends and publishes, all in one transaction. */
@Stateless
public class Orders {
    @Resource(lookup = "jms/Shop")
    private ConnectionFactory factory;

    @Inject
    @JMSConnectionFactory("jms/Shop")
    private JMSContext context;

    @Resource(lookup = "jms/NewOrders")
    private Queue newOrders;

    @Resource(lookup = "jms/Placed")
    private Topic placed;

    @Resource private SessionContext bean;
    @EJB private Journal journal;

    public void place(int order, String region) {
        Events.add("ordered", order);
        try (Connection connection = factory.createConnection()) {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MapMessage message = session.createMapMessage();
            message.setInt("order", order);
            message.setStringProperty("region", region);
            session.createProducer(newOrders).send(message);
        } catch (JMSException failure) {
            // A checked exception would let the container commit the row.
            throw new EJBException(failure);
        }
        context.createProducer().send(placed, context.createObjectMessage(new Placed(order)));
    }

    public void abandon(int order) throws JMSException {
        place(order, "EU");
        journal.note(order);
        place(order, "EU");
        bean.setRollbackOnly();
    }

    /** Only the application's class loader has this class. */
    static final class Placed implements java.io.Serializable {
        private static final long serialVersionUID = 1;
        final int order;

        Placed(int order) {
            this.order = order;
        }
    }
}
