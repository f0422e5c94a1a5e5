package shop;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;

import javax.naming.InitialContext;
import javax.naming.NamingException;
import javax.sql.DataSource;

/** The one table. It has no key, so that whatever happens twice is there twice. */
final class Events {
    private Events() {}

    static Connection connect() throws NamingException, SQLException {
        return InitialContext.<DataSource>doLookup("jdbc/Shop").getConnection();
    }

    static void add(String kind, int order) {
        try (Connection database = connect();
                PreparedStatement insert =
                        database.prepareStatement("INSERT INTO events VALUES (?, ?)")) {
            insert.setString(1, kind);
            insert.setInt(2, order);
            insert.executeUpdate();
        } catch (NamingException | SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }
}
