package busbridge.common;

import java.lang.reflect.Field;
import java.lang.reflect.Method;

/** Reaches the members of a provider's own classes, for what JMS does not offer. */
public final class Reflection {
    private Reflection() {}

    public static Field field(Object owner, String name) throws NoSuchFieldException {
        for (Class<?> type = owner.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    field.setAccessible(true);
                    return field;
                }
            }
        }
        throw new NoSuchFieldException(owner.getClass().getName() + "." + name);
    }

    /** Calls a method without parameters. */
    public static Object call(Object owner, String name) throws ReflectiveOperationException {
        Method method;
        try {
            method = owner.getClass().getMethod(name);
        } catch (NoSuchMethodException notPublic) {
            method = owner.getClass().getDeclaredMethod(name);
        }
        method.setAccessible(true);
        return method.invoke(owner);
    }
}
