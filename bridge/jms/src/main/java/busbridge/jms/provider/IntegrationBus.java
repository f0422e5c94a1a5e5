package busbridge.jms.provider;

import busbridge.common.Address;
import busbridge.common.Failures;
import busbridge.common.Reflection;

import java.lang.reflect.Field;
import java.util.HashMap;
import java.util.Map;

import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;

/** The service integration bus, whose names are addresses in the bridge's own form. */
final class IntegrationBus extends Dialect {
    private static final String LIBERTY_BUS = "defaultBus";

    /** A message id is "ID:", 32 digits that name its sender, and a count. */
    private static final int SENDER_ID_LENGTH = 35;

    @Override
    String name(Address address) {
        return address.withoutOptions().toString();
    }

    @Override
    Address address(Destination destination) throws JMSException {
        // Only its URI tells the bus and the topic space.
        Address uri = Address.parse(destination.toString(), false),
                plain = super.address(destination);
        return new Address(
                plain.isTopic,
                plain.name,
                LIBERTY_BUS.equals(uri.bus) ? null : uri.bus,
                uri.topicSpace);
    }

    /**
     * Whether one sender sent both, in this order. The engine's number, slow to read, must agree:
     * an application can choose its own ids.
     */
    static boolean wasSentBefore(Message one, Message other) throws JMSException {
        String id = one.getJMSMessageID(), otherId = other.getJMSMessageID();
        if (id == null
                || otherId == null
                || id.compareTo(otherId) >= 0
                || !id.regionMatches(0, otherId, 0, SENDER_ID_LENGTH)) {
            return false;
        }
        long number = systemNumber(one);
        return number >= 0 && number < systemNumber(other);
    }

    /** A system id is the engine's id, an underscore, and a number that it counts up. */
    private static long systemNumber(Message message) throws JMSException {
        String id = message.getStringProperty("JMS_IBM_System_MessageID");
        return id == null ? -1 : Long.parseLong(id.substring(id.lastIndexOf('_') + 1));
    }

    @Override
    void keepId(Message message, String id) throws JMSException {
        if (id == null || !id.matches("ID:\\p{XDigit}{48}")) {
            return;
        }
        byte[] bytes = new byte[24];
        for (int i = 0; i < bytes.length; i++) {
            bytes[i] = (byte) Integer.parseInt(id.substring(3 + 2 * i, 5 + 2 * i), 16);
        }
        message.setObjectProperty("JMS_IBM_MQMD_MsgId", bytes);
    }

    /**
     * An application server forbids setClientID. The bus reads the id from this map at each call,
     * and uses it only as the prefix of a subscription's name.
     */
    static void setClientId(Connection connection, String clientId) throws JMSException {
        try {
            Field field = Reflection.field(connection, "passThruProps");
            Map<Object, Object> properties = new HashMap<>((Map<?, ?>) field.get(connection));
            properties.put("clientID", clientId);
            field.set(connection, properties);
        } catch (ReflectiveOperationException failure) {
            throw new JMSException(
                    "cannot use the client id '" + clientId + "': " + Failures.describe(failure));
        }
    }

    /** Works only inside the messaging engine's own server. */
    static Object destinationHandler(Connection connection, String queue)
            throws ReflectiveOperationException {
        Object core = Reflection.field(connection, "coreConnection").get(connection);
        Object manager =
                Reflection.call(
                        Reflection.call(core, "getMessageProcessor"), "getDestinationManager");
        return manager.getClass()
                .getMethod("getDestination", String.class, boolean.class)
                .invoke(manager, queue, true);
    }

    static int consumerCount(Connection connection, String queue)
            throws ReflectiveOperationException {
        Object handler = destinationHandler(connection, queue);
        return (Integer)
                Reflection.call(
                        Reflection.call(handler, "getLocalPtoPConsumerManager"),
                        "getConsumerCount");
    }
}
