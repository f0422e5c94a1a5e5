package busbridge.jms;

import busbridge.common.Threads;

import java.io.IOException;
import java.nio.file.Paths;

import javax.servlet.ServletContextEvent;
import javax.servlet.ServletContextListener;
import javax.servlet.annotation.WebListener;

/** Runs the connector for as long as its web archive is started. It serves no requests. */
@WebListener
public final class WebStarter implements ServletContextListener {
    private static final String SETTINGS = "busbridge.connector.settings";

    private Connector connector;

    @Override
    public void contextInitialized(ServletContextEvent event) {
        String file = event.getServletContext().getInitParameter(SETTINGS);
        if (file == null) {
            file = System.getProperty(SETTINGS);
        }
        String libertyServer = System.getProperty("server.config.dir");
        if (file == null && libertyServer != null) {
            file = Paths.get(libertyServer, "busbridge-connector.properties").toString();
        }
        if (file == null) {
            throw new IllegalStateException(
                    "set "
                            + SETTINGS
                            + ", as a system property or a context parameter, to the settings"
                            + " file");
        }
        try {
            connector = new Connector(Paths.get(file));
        } catch (IOException failure) {
            throw new IllegalStateException(failure.getMessage(), failure);
        }
        Threads.start("connector", connector);
    }

    @Override
    public void contextDestroyed(ServletContextEvent event) {
        if (connector != null) {
            connector.close();
        }
    }
}
