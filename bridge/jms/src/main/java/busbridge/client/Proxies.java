package busbridge.client;

import org.apache.qpid.jms.exceptions.JmsExceptionSupport;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;

import javax.jms.JMSException;

/** JMS has hundreds of methods, of which few need changing; proxies pass on the rest. */
public final class Proxies {
    private Proxies() {}

    /** A JMSException becomes its unchecked twin where the method does not declare it. */
    public static Object create(InvocationHandler handler, Class<?>... types) {
        InvocationHandler checked =
                (proxy, method, arguments) -> {
                    if (method.getDeclaringClass() == Object.class) {
                        return method.getName().equals("equals")
                                ? proxy == arguments[0]
                                : method.invoke(handler);
                    }
                    try {
                        return handler.invoke(proxy, method, arguments);
                    } catch (JMSException failure) {
                        throw Arrays.asList(method.getExceptionTypes()).contains(JMSException.class)
                                ? failure
                                : JmsExceptionSupport.createRuntimeException(failure);
                    }
                };
        return Proxy.newProxyInstance(Proxies.class.getClassLoader(), types, checked);
    }

    /** Calls `method` on `target`, and throws what that throws. */
    public static Object forward(Object target, Method method, Object[] arguments)
            throws Exception {
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException wrapped) {
            if (wrapped.getCause() instanceof Error) {
                throw (Error) wrapped.getCause();
            }
            throw (Exception) wrapped.getCause();
        }
    }

    /** The method of `type` with the same name and parameters. */
    static Method twin(Class<?> type, Method method) throws NoSuchMethodException {
        return type.getMethod(method.getName(), method.getParameterTypes());
    }
}
