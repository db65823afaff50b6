// A control that the mouse has used gives the keyboard back, or the next key would work it again.

import { followAddress, pushAddress } from "./state/places.js";

export const closeMenus = (kept = null) => document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = menu.contains(kept)));

export function watchPointer() {
  let isPointing = false;
  const listen = (kind, handle) => addEventListener(kind, handle, { capture: true });
  listen("keydown", () => (isPointing = false));
  listen("pointerdown", ({ target }) => {
    isPointing = true;
    closeMenus(target);
  });
  listen("change", ({ target }) => isPointing && !target.closest("dialog") && target.blur());
  listen("click", onClick);
}

function onClick(event) {
  const control = event.target.closest("button, a, summary");
  if (event.detail || control?.hash) control?.blur();
  // The browser would follow a link a moment later, and a key in between would act on the old view.
  if (control?.hash && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    pushAddress(control.hash);
    followAddress();
  }
}
