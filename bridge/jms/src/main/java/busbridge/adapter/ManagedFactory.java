package busbridge.adapter;

import java.io.PrintWriter;
import java.util.Objects;
import java.util.Set;

import javax.resource.NotSupportedException;
import javax.resource.ResourceException;
import javax.resource.spi.ConnectionManager;
import javax.resource.spi.ConnectionRequestInfo;
import javax.resource.spi.ManagedConnection;
import javax.resource.spi.ManagedConnectionFactory;
import javax.resource.spi.ResourceAdapter;
import javax.resource.spi.ResourceAdapterAssociation;
import javax.resource.spi.TransactionSupport;
import javax.resource.spi.security.PasswordCredential;
import javax.security.auth.Subject;

/** The settings of a connection factory, and the source of its pool's connections. */
public final class ManagedFactory extends ConnectionSettings
        implements ManagedConnectionFactory, ResourceAdapterAssociation, TransactionSupport {
    private static final long serialVersionUID = 1;

    private String clientID;
    private TransactionSupportLevel level = TransactionSupportLevel.XATransaction;
    private transient ResourceAdapter adapter;
    private transient PrintWriter logWriter;

    public String getClientID() {
        return clientID;
    }

    public void setClientID(String clientID) {
        this.clientID = given(clientID);
    }

    public String getTransactionLevel() {
        return level.name();
    }

    public void setTransactionLevel(String name) {
        if (given(name) != null) {
            level = TransactionSupportLevel.valueOf(name.strip());
        }
    }

    @Override
    public TransactionSupportLevel getTransactionSupport() {
        return level;
    }

    /** The container's login comes first, then the application's. Either may be null. */
    Account account(Subject subject, ConnectionRequestInfo request) {
        Account configured = account(Adapter.accountOf(adapter), clientID);
        if (subject != null) {
            for (PasswordCredential login :
                    subject.getPrivateCredentials(PasswordCredential.class)) {
                return configured.as(login.getUserName(), new String(login.getPassword()));
            }
        }
        return request instanceof ConnectionRequest
                ? configured.as(
                        ((ConnectionRequest) request).user, ((ConnectionRequest) request).password)
                : configured;
    }

    @Override
    public Object createConnectionFactory(ConnectionManager manager) {
        return new FactoryHandle(this, manager);
    }

    @Override
    public Object createConnectionFactory() throws ResourceException {
        throw new NotSupportedException("outside a server, use BusbridgeConnectionFactory");
    }

    @Override
    public ManagedConnection createManagedConnection(
            Subject subject, ConnectionRequestInfo request) {
        return new PooledConnection(account(subject, request));
    }

    @Override
    @SuppressWarnings("rawtypes") // As the interface has it.
    public ManagedConnection matchManagedConnections(
            Set candidates, Subject subject, ConnectionRequestInfo request) {
        Account wanted = account(subject, request);
        for (Object candidate : candidates) {
            if (candidate instanceof PooledConnection
                    && ((PooledConnection) candidate).account.equals(wanted)) {
                return (PooledConnection) candidate;
            }
        }
        return null;
    }

    @Override
    public ResourceAdapter getResourceAdapter() {
        return adapter;
    }

    @Override
    public void setResourceAdapter(ResourceAdapter adapter) {
        this.adapter = adapter;
    }

    @Override
    public PrintWriter getLogWriter() {
        return logWriter;
    }

    @Override
    public void setLogWriter(PrintWriter logWriter) {
        this.logWriter = logWriter;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof ManagedFactory
                && ((ManagedFactory) other).values().equals(values())
                && Objects.equals(((ManagedFactory) other).clientID, clientID)
                && ((ManagedFactory) other).level == level;
    }

    @Override
    public int hashCode() {
        return Objects.hash(values(), clientID);
    }
}
