// After each change of the state, the rules complete it, and then the page is drawn from it.

import { watchPointer } from "./focus.js";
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
watchPointer();
