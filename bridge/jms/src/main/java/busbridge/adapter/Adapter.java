package busbridge.adapter;

import busbridge.client.Coordinator;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

import javax.resource.NotSupportedException;
import javax.resource.ResourceException;
import javax.resource.spi.ActivationSpec;
import javax.resource.spi.BootstrapContext;
import javax.resource.spi.ResourceAdapter;
import javax.resource.spi.endpoint.MessageEndpointFactory;
import javax.transaction.xa.XAResource;

/** The resource adapter. Its settings are the defaults of its factories and activations. */
public final class Adapter extends ConnectionSettings implements ResourceAdapter {
    private static final long serialVersionUID = 1;

    private final transient Map<List<Object>, Activation> activations = new ConcurrentHashMap<>();

    /** `adapter` is null outside a server. */
    static Account accountOf(ResourceAdapter adapter) {
        return adapter == null ? null : ((Adapter) adapter).account(null, null);
    }

    @Override
    public void start(BootstrapContext context) {}

    @Override
    public void stop() {
        activations.values().forEach(Activation::stop);
        activations.clear();
    }

    @Override
    public void endpointActivation(MessageEndpointFactory endpoints, ActivationSpec spec)
            throws ResourceException {
        if (!(spec instanceof ActivationSettings)) {
            throw new NotSupportedException("the activation specification is another adapter's");
        }
        spec.validate();
        Activation activation = new Activation(endpoints, (ActivationSettings) spec);
        activation.start();
        activations.put(List.of(endpoints, spec), activation);
    }

    @Override
    public void endpointDeactivation(MessageEndpointFactory endpoints, ActivationSpec spec) {
        Activation activation = activations.remove(List.of(endpoints, spec));
        if (activation != null) {
            activation.stop();
        }
    }

    @Override
    public XAResource[] getXAResources(ActivationSpec[] specs) {
        return Arrays.stream(specs)
                .filter(ActivationSettings.class::isInstance)
                .map(ActivationSettings.class::cast)
                .map(spec -> new Coordinator(null, () -> spec.account(this).connect()))
                .toArray(XAResource[]::new);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Adapter && ((Adapter) other).values().equals(values());
    }

    @Override
    public int hashCode() {
        return values().hashCode();
    }
}
