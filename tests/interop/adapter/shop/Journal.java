package shop;

import javax.annotation.PostConstruct;
import javax.annotation.Resource;
import javax.ejb.EJBException;
import javax.ejb.SessionContext;
import javax.ejb.Stateless;
import javax.ejb.TransactionAttribute;
import javax.ejb.TransactionAttributeType;
import javax.jms.JMSException;
import javax.jms.Queue;
import javax.jms.QueueConnectionFactory;
import javax.jms.QueueSender;
import javax.jms.QueueSession;

/** Has transactions of its own. As older applications do, it keeps one session for good. */
@Stateless
@TransactionAttribute(TransactionAttributeType.REQUIRES_NEW)
public class Journal {
    @Resource(lookup = "jms/Queues")
    private QueueConnectionFactory factory;

    @Resource(lookup = "jms/Journal")
    private Queue journal;

    @Resource private SessionContext bean;
    private QueueSession session;
    private QueueSender sender;

    @PostConstruct
    void connect() {
        try {
            session = factory.createQueueConnection().createQueueSession(true, 0);
            sender = session.createSender(journal);
        } catch (JMSException failure) {
            throw new EJBException(failure);
        }
    }

    public void note(int order) throws JMSException {
        Events.add("noted", order);
        sender.send(session.createTextMessage("note " + order));
    }

    public void retract(int order) throws JMSException {
        note(order);
        bean.setRollbackOnly();
    }
}
