// Gets the token: from the address that the server printed, or else from the person.

/** @import { View } from "./route.js" */
import { h, submitting } from "./dom.js";
import { recall, remember } from "./memory.js";
import { labelled, notice } from "./parts.js";

/** Moves the token out of the address bar, so that the address is safe to share. */
export function takeToken() {
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  if (token === null) return;
  remember("token", token);
  url.searchParams.delete("token");
  history.replaceState(history.state, "", url);
}

/** @param {() => void} proceed @returns {View} */
export function tokenView(proceed) {
  const title = "Enter the token";
  const input = h("input", { type: "password", required: true, autofocus: true, autocomplete: "off" });
  const accept = () => {
    const [, query] = input.value.trim().split(/\?(?=token=)|#/);
    remember("token", new URLSearchParams(query).get("token") ?? input.value.trim());
    proceed();
  };
  const content = h(
    "form",
    { class: "lone", onsubmit: submitting(accept) },
    h("h1", { tabindex: -1 }, title),
    h(
      "p",
      { class: "quiet" },
      ["When ", h("code", {}, "remand ui"), " starts, it prints an address that ends in a token. "],
      "Paste the token or the whole address. This browser will remember it.",
    ),
    recall("token") && notice("bad", "The server did not accept the last token. It may have been restarted since."),
    labelled("Token", input),
    h("button", { class: "primary" }, "Continue"),
  );
  return { title, content };
}
