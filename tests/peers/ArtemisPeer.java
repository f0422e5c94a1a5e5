import org.apache.activemq.artemis.api.core.QueueConfiguration;
import org.apache.activemq.artemis.api.core.RoutingType;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.ActiveMQServer;
import org.apache.activemq.artemis.core.server.ActiveMQServers;
import org.apache.activemq.artemis.core.server.JournalType;
import org.apache.activemq.artemis.core.server.impl.AddressInfo;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/** Runs Artemis in the working folder, and answers artemis.py's requests until input ends. */
public final class ArtemisPeer {
    /** The acceptor settings that `artemis create` writes. */
    private static final String TUNING =
            "tcpSendBufferSize=1048576;tcpReceiveBufferSize=1048576;"
                    + "amqpCredits=1000;amqpLowCredits=300;amqpMinLargeMessageSize=102400;"
                    + "amqpDuplicateDetection=true";

    private ArtemisPeer() {}

    public static void main(String[] arguments) throws Exception {
        ActiveMQServer server = ActiveMQServers.newActiveMQServer(configure(arguments[0]));
        server.setProperties("broker.properties");
        server.start();
        if (!server.isActive()) {
            System.exit(1);
        }
        Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(server)));
        System.out.println("artemis peer ready");

        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split("\t");
            Object answer;
            try {
                answer = perform(server, words);
            } catch (Exception failure) {
                answer = "failed: " + failure;
            }
            System.out.println("answer " + words[0] + ": " + answer);
        }
        System.exit(0);
    }

    private static ConfigurationImpl configure(String port) throws Exception {
        var configuration = new ConfigurationImpl();
        configuration.setSecurityEnabled(false).setJMXManagementEnabled(false).setMaxDiskUsage(-1);
        configuration.setJournalType(JournalType.NIO).setJournalDatasync(true);
        configuration.setJournalPoolFiles(10).setConfigurationFileRefreshPeriod(-1);
        // `artemis create` sets this to the disk's sync time; the 3.3 ms default suits spindles.
        configuration.setJournalBufferTimeout_NIO(100_000);
        configuration.addAcceptorConfiguration(
                "peer", "tcp://127.0.0.1:" + port + "?protocols=AMQP,CORE;" + TUNING);
        configuration.addAddressSetting(
                "#",
                new AddressSettings().setAutoCreateAddresses(false).setAutoCreateQueues(false));
        return configuration;
    }

    private static Object perform(ActiveMQServer server, String[] words) throws Exception {
        SimpleString name = SimpleString.of(words[2]);
        QueueConfiguration queue = QueueConfiguration.of(name).setAutoCreateAddress(true);
        switch (words[1]) {
            case "queue" -> server.createQueue(queue.setRoutingType(RoutingType.ANYCAST), true);
            case "subscription" ->
                    server.createQueue(
                            queue.setAddress(words[3]).setRoutingType(RoutingType.MULTICAST), true);
            case "topic" ->
                    server.addOrUpdateAddressInfo(new AddressInfo(name, RoutingType.MULTICAST));
            case "delete" -> server.destroyQueue(name, null, false, true);
            case "depth" -> {
                return server.locateQueue(name).getMessageCount();
            }
            default -> throw new IllegalArgumentException("unknown request " + words[1]);
        }
        return "done";
    }

    private static void stop(ActiveMQServer server) {
        try {
            server.stop();
        } catch (Exception failure) {
            failure.printStackTrace();
        }
    }
}
