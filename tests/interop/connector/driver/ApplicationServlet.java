import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CompletableFuture;

import javax.jms.ConnectionFactory;
import javax.naming.InitialContext;
import javax.naming.NamingException;
import javax.servlet.ServletException;
import javax.servlet.annotation.WebServlet;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;

/** The application inside Liberty, whose bus has no client that runs outside a server. */
@WebServlet("/")
public final class ApplicationServlet extends HttpServlet {
    private static final long serialVersionUID = 1;
    private transient Application application;

    @Override
    public void init() throws ServletException {
        try {
            application = new Application(InitialContext.<ConnectionFactory>doLookup("jms/Bus"));
        } catch (NamingException failure) {
            throw new ServletException(failure);
        }
    }

    @Override
    protected void doPost(HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        String body = new String(request.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        // The container would end a listener's session with the request that made it.
        String answer =
                CompletableFuture.supplyAsync(
                                () -> application.handle(body), task -> new Thread(task).start())
                        .join();
        response.getOutputStream().write(answer.getBytes(StandardCharsets.UTF_8));
    }
}
