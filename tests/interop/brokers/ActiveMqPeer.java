import org.apache.activemq.broker.BrokerService;

/** Runs ActiveMQ Classic with KahaDB in the working folder, until its input ends. */
public final class ActiveMqPeer {
    private ActiveMqPeer() {}

    public static void main(String[] arguments) throws Exception {
        var broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setAdvisorySupport(false);
        broker.addConnector("amqp://127.0.0.1:" + arguments[0]);
        broker.start();
        System.out.println("activemq peer ready");
        System.in.readAllBytes();
        System.exit(0);
    }
}
