// After each change of the state, the rules complete it, and then the page is drawn from it.

import { onKey } from "./keys.js";
import { loadWhatIsNeeded } from "./state/loading.js";
import { followAddress, keepListed } from "./state/places.js";
import { keepQueueGoing } from "./state/queue.js";
import { start } from "./state/store.js";
import { keepInSync } from "./state/sync.js";
import { render } from "./vendor/preact.js";
import { App } from "./views/app.js";
import { html } from "./views/html.js";

start([loadWhatIsNeeded, keepListed, keepQueueGoing], () => render(html`<${App} />`, document.body));
followAddress();
keepInSync();
addEventListener("hashchange", followAddress);
addEventListener("keydown", onKey);
addEventListener("click", onClick, { capture: true });

function onClick(event) {
  const control = event.target.closest("button, a, summary");
  // It would keep the focus, and the next Enter would press it again.
  if (event.detail || control?.hash) control?.blur();
  // The browser would follow a link a moment later, and a key in between would act on the old view.
  if (control?.hash && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    history.pushState(null, "", control.hash);
    followAddress();
  }
}
