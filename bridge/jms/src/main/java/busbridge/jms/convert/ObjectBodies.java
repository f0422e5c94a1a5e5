package busbridge.jms.convert;

import busbridge.common.Failures;
import busbridge.common.Reflection;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InvalidClassException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.ObjectStreamClass;
import java.io.Serializable;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;

import javax.jms.JMSException;
import javax.jms.MessageFormatException;
import javax.jms.ObjectMessage;

/**
 * The serialized bytes of object messages. JMS offers only the object, so the bytes are reached
 * inside the messages of the providers known here. Any other provider needs the allow-list.
 */
public final class ObjectBodies {
    private static final String INTEGRATION_BUS =
            "com.ibm.ws.sib.api.jms.impl.JmsObjectMessageImpl";
    private static final String ARTEMIS =
            "org.apache.activemq.artemis.jms.client.ActiveMQObjectMessage";

    private final List<String> allowed;

    /** `allowed` holds class names, and package prefixes that end in ".*". */
    public ObjectBodies(List<String> allowed) {
        this.allowed = allowed;
    }

    /** Null if the message holds no object. */
    byte[] read(ObjectMessage message) throws MessageFormatException {
        try {
            switch (message.getClass().getName()) {
                case INTEGRATION_BUS:
                    Field inner = Reflection.field(message, "objMsg");
                    return (byte[])
                            inner.getType()
                                    .getMethod("getSerializedObject")
                                    .invoke(inner.get(message));
                case ARTEMIS:
                    return (byte[]) Reflection.field(message, "data").get(message);
                default:
                    if (allowed.isEmpty()) {
                        throw new IOException(
                                "this provider must deserialize it, and object_classes is empty");
                    }
                    return serialize(message.getObject());
            }
        } catch (JMSException | IOException | ReflectiveOperationException | LinkageError failure) {
            throw Failures.unconvertible("cannot read the object message", failure);
        }
    }

    void write(ObjectMessage message, byte[] bytes) throws JMSException {
        try {
            switch (message.getClass().getName()) {
                case INTEGRATION_BUS:
                    Field inner = Reflection.field(message, "objMsg");
                    inner.getType()
                            .getMethod("setSerializedObject", byte[].class)
                            .invoke(inner.get(message), bytes);
                    break;
                case ARTEMIS:
                    Reflection.field(message, "data").set(message, bytes);
                    break;
                default:
                    message.setObject(deserialize(bytes));
            }
        } catch (IOException
                | ReflectiveOperationException
                | LinkageError
                | VirtualMachineError failure) {
            // A few bytes can ask for a huge array or endless nesting.
            throw Failures.unconvertible("cannot write the object message", failure);
        }
    }

    private void check(String className) throws InvalidClassException {
        String element = className.replaceFirst("^\\[+L(.*);$", "$1");
        boolean primitiveArray = element.matches("\\[+[ZBCSIJFD]");
        for (String entry : allowed) {
            if (primitiveArray
                    || entry.equals(element)
                    || entry.endsWith(".*")
                            && element.startsWith(entry.substring(0, entry.length() - 1))) {
                return;
            }
        }
        throw new InvalidClassException(className + " is not in object_classes");
    }

    private byte[] serialize(Serializable object) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        List<String> classes = new ArrayList<>();
        try (ObjectOutputStream output =
                new ObjectOutputStream(bytes) {
                    @Override
                    protected void annotateClass(Class<?> type) {
                        classes.add(type.getName());
                    }
                }) {
            output.writeObject(object);
        }
        for (String name : classes) {
            check(name);
        }
        return bytes.toByteArray();
    }

    private Serializable deserialize(byte[] bytes) throws IOException, ClassNotFoundException {
        try (ObjectInputStream input =
                new ObjectInputStream(new ByteArrayInputStream(bytes)) {
                    @Override
                    protected Class<?> resolveClass(ObjectStreamClass type)
                            throws IOException, ClassNotFoundException {
                        check(type.getName());
                        return super.resolveClass(type);
                    }

                    @Override
                    protected Class<?> resolveProxyClass(String[] interfaces) throws IOException {
                        throw new InvalidClassException("proxies are not allowed");
                    }
                }) {
            return (Serializable) input.readObject();
        }
    }
}
