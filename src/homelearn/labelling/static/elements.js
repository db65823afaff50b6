// Building elements. Strings always become text, and never markup.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const button = (text, onclick, className = "") =>
  element("button", { type: "button", onclick, className }, text);
export const notice = (text, kind = "") => element("div", { className: `notice ${kind}` }, text);
export const heading = (title, note) => [element("h1", {}, title), element("p", {}, note)];

export function styled(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  return node;
}

// A place that is busy until `work` gives its children, and offers to try again if that fails.
export function awaited(busyText, work) {
  const place = element("div");
  const attempt = async () => {
    place.replaceChildren(notice(busyText, "busy"));
    try {
      place.replaceChildren(...(await work()));
    } catch (error) {
      place.replaceChildren(notice(error.message, "failed"), button("Try again", attempt));
    }
  };
  attempt();
  return place;
}
