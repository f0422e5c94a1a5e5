package busbridge.adapter;

import java.io.Serializable;
import java.util.Arrays;
import java.util.List;

/** The properties that the adapter, its factories and its activations all have. */
public class ConnectionSettings implements Serializable {
    private static final long serialVersionUID = 1;

    private String url, userName, password;

    /** Servers pass an empty text for a property that has no value. */
    static String given(String text) {
        return text == null || text.isBlank() ? null : text;
    }

    public String getUrl() {
        return url;
    }

    public void setUrl(String url) {
        this.url = given(url);
    }

    public String getUserName() {
        return userName;
    }

    public void setUserName(String userName) {
        this.userName = given(userName);
    }

    public String getPassword() {
        return password;
    }

    public void setPassword(String password) {
        this.password = given(password);
    }

    final List<String> values() {
        return Arrays.asList(url, userName, password);
    }

    /** These settings, with those of `fallback` for what they leave out. That may be null. */
    final Account account(Account fallback, String clientId) {
        Account base = fallback != null ? fallback : Account.DEFAULT;
        return new Account(
                        url != null ? url : base.url,
                        base.user,
                        base.password,
                        clientId != null ? clientId : base.clientId)
                .as(userName, password);
    }
}
