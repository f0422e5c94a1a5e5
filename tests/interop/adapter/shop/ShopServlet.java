package shop;

import java.io.IOException;
import java.io.PrintWriter;
import java.sql.ResultSet;
import java.sql.Statement;

import javax.annotation.Resource;
import javax.ejb.EJB;
import javax.inject.Inject;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.JMSContext;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.Topic;
import javax.naming.InitialContext;
import javax.servlet.annotation.WebServlet;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import javax.transaction.UserTransaction;

/** The test's way in: /ACTION?a=...&b=... */
@WebServlet("/*")
public class ShopServlet extends HttpServlet {
    private static final long serialVersionUID = 1, PATIENCE = 60_000;

    @EJB private transient Orders orders;
    @EJB private transient Journal journal;
    @Resource private transient UserTransaction transaction;

    @Resource(lookup = "jms/Shop")
    private transient ConnectionFactory factory;

    @Resource private transient ConnectionFactory defaultFactory;
    @Inject private transient JMSContext defaultContext;

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        PrintWriter out = response.getWriter();
        try {
            act(
                    request.getPathInfo().substring(1),
                    request.getParameter("a"),
                    request.getParameter("b"),
                    out);
        } catch (Exception failure) {
            response.setStatus(HttpServletResponse.SC_CONFLICT);
            failure.printStackTrace(out);
        }
    }

    private void act(String action, String a, String b, PrintWriter out) throws Exception {
        switch (action) {
            case "place" -> orders.place(Integer.parseInt(a), b);
            case "place-many" -> {
                for (int order = Integer.parseInt(a); order < Integer.parseInt(b); order++) {
                    orders.place(order, "EU");
                }
            }
            case "abandon" -> orders.abandon(Integer.parseInt(a));
            case "note" -> journal.note(Integer.parseInt(a));
            case "retract" -> journal.retract(Integer.parseInt(a));
            case "announce" -> announce(a, b);
            case "defaults" -> defaults();
            case "modes" -> modes(out);
            case "quote" -> out.print(quote(a));
            case "take" -> take(a, Integer.parseInt(b), out);
            case "sql" -> sql(a, out);
            default -> throw new IllegalArgumentException(action);
        }
    }

    /** The connection and its temporary queue outlast the transaction that sends the request. */
    private String quote(String item) throws Exception {
        try (Connection connection = factory.createConnection()) {
            Session session = connection.createSession();
            TemporaryQueue replies = session.createTemporaryQueue();
            MessageConsumer consumer = session.createConsumer(replies);
            connection.start();
            Message request = session.createTextMessage(item);
            request.setJMSReplyTo(replies);
            transaction.begin();
            session.createProducer(InitialContext.<Queue>doLookup("jms/Quotes")).send(request);
            transaction.commit();
            Message reply = consumer.receive(PATIENCE);
            return reply.getJMSCorrelationID().equals(request.getJMSMessageID())
                    ? reply.getBody(String.class)
                    : "the reply to another request";
        }
    }

    /** Each way to the server's default connection factory. */
    private void defaults() throws Exception {
        Queue queue = InitialContext.doLookup("jms/Journal");
        ConnectionFactory named = InitialContext.doLookup("java:comp/DefaultJMSConnectionFactory");
        for (ConnectionFactory each : new ConnectionFactory[] {named, defaultFactory}) {
            try (JMSContext context = each.createContext()) {
                context.createProducer().send(queue, "default");
            }
        }
        defaultContext.createProducer().send(queue, "default");
    }

    /** Publishes in a transaction, which rolls back for a negative number. */
    private void announce(String number, String factoryName) throws Exception {
        transaction.begin();
        try (JMSContext context =
                InitialContext.<ConnectionFactory>doLookup(factoryName).createContext()) {
            context.createProducer().send(InitialContext.<Topic>doLookup("jms/News"), number);
        }
        if (number.startsWith("-")) {
            transaction.rollback();
        } else {
            transaction.commit();
        }
    }

    /**
     * Outside the container's transactions, a transacted session counts, and CLIENT_ACKNOWLEDGE
     * does not.
     */
    private void modes(PrintWriter out) throws Exception {
        Queue queue = InitialContext.doLookup("jms/Journal");
        try (Connection connection = factory.createConnection()) {
            Session transacted = connection.createSession(true, Session.SESSION_TRANSACTED);
            MessageProducer producer = transacted.createProducer(queue);
            producer.send(transacted.createTextMessage("rolled back"));
            transacted.rollback();
            producer.send(transacted.createTextMessage("committed"));
            transacted.commit();

            transacted.close();

            MessageConsumer consumer =
                    connection
                            .createSession(false, Session.CLIENT_ACKNOWLEDGE)
                            .createConsumer(queue);
            connection.start();
            out.println(consumer.receive(PATIENCE).getBody(String.class));
        }
    }

    /** Waits for `count` messages, and then takes any others that are there. */
    private void take(String queue, int count, PrintWriter out) throws Exception {
        try (Connection connection = factory.createConnection()) {
            MessageConsumer consumer =
                    connection
                            .createSession()
                            .createConsumer(InitialContext.<Queue>doLookup(queue));
            connection.start();
            for (Message message;
                    (message = count-- > 0 ? consumer.receive(PATIENCE) : consumer.receiveNoWait())
                            != null; ) {
                out.println(message.getBody(Object.class));
            }
        }
    }

    private static void sql(String text, PrintWriter out) throws Exception {
        try (java.sql.Connection database = Events.connect();
                Statement statement = database.createStatement()) {
            ResultSet rows = statement.execute(text) ? statement.getResultSet() : null;
            while (rows != null && rows.next()) {
                out.println(rows.getString(1) + " " + rows.getInt(2));
            }
        }
    }
}
