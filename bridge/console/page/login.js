// Logging in and out, and what stands in for a part of the page that the server refused.
import { announce, ask, field, input, reload } from "./actions.js";
import * as api from "./api.js";
import { html } from "./dom.js";
import { notice } from "./widgets.js";

const basic = (user, password) =>
  `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;

const linkAdvice = () => [
  "run ",
  html("code", {}, "busbridge console"),
  " on the server, and open the link that it prints.",
];

export async function askToLogIn() {
  const accepted =
    api.session.users_exist === false
      ? await ask("Log in", "OK", html("p", {}, "To log in, ", linkAdvice()))
      : await ask(
          "Log in",
          "Log in",
          [
            field("User", input("user", { autocomplete: "username", required: true })),
            field(
              "Password",
              input("password", {
                type: "password",
                autocomplete: "current-password",
                required: true,
              }),
            ),
            html("p", { class: "muted" }, "Or ", linkAdvice()),
          ],
          ({ user, password }) => api.logIn(basic(user, password)).then(() => true),
        );
  if (accepted) reload();
}

export async function followLoginLink(link) {
  try {
    await api.logIn(`Link ${link}`);
  } catch (error) {
    announce("bad", error.message);
  }
  reload();
}

export async function logOut() {
  await api.logOut().catch((error) => announce("bad", error.message));
  reload();
}

export const loginNeeded = (what) =>
  notice(
    "plain",
    html("span", {}, `Log in to ${what}.`),
    html("button", { onclick: askToLogIn }, "Log in"),
  );

export function refusal(error) {
  if (error.status === 401) return loginNeeded("see this");
  return notice("bad", error.status === 403 && "You may not see this: ", error.message);
}

// What `draw` makes, or why the server refused. Other failures are the whole page's.
export const orRefusal = (draw) =>
  draw().catch((error) => (error.status < 500 ? refusal(error) : Promise.reject(error)));
