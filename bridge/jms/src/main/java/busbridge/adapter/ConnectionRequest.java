package busbridge.adapter;

import java.util.Objects;

import javax.resource.spi.ConnectionRequestInfo;

/**
 * Within a transaction, a server gives equal requests the same connection. That is right once the
 * earlier handle is closed; two open ones could be kept, and meet later in different transactions.
 * So a request equals no other while its connection has an open handle.
 */
final class ConnectionRequest implements ConnectionRequestInfo {
    final String user, password; // Null unless the application gave them.
    final boolean returning; // Its handle brings a physical connection, so it never shares.
    volatile PooledConnection served;

    ConnectionRequest(String user, String password, boolean returning) {
        this.user = user;
        this.password = password;
        this.returning = returning;
    }

    private boolean mayShare() {
        PooledConnection connection = served;
        return !returning && (connection == null || !connection.hasHandles());
    }

    @Override
    public boolean equals(Object object) {
        if (!(object instanceof ConnectionRequest)) {
            return false;
        }
        ConnectionRequest other = (ConnectionRequest) object;
        return other == this
                || Objects.equals(other.user, user)
                        && Objects.equals(other.password, password)
                        && other.mayShare()
                        && mayShare();
    }

    @Override
    public int hashCode() {
        return Objects.hashCode(user);
    }
}
