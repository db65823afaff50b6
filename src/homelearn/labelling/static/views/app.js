// The page's frame, around the view that is open.

import { counts, imageNames } from "../state/book.js";
import { open } from "../state/dialogs.js";
import { counted, number } from "../state/names.js";
import { VIEWS } from "../state/places.js";
import { loaded, state } from "../state/store.js";
import { Alerts } from "./alerts.js";
import { Desk } from "./desk.js";
import { Dialog } from "./dialogs.js";
import { Display } from "./display.js";
import { Footer } from "./footer.js";
import { Awaited, html } from "./html.js";
import { Images } from "./images.js";
import { Look } from "./look.js";
import { MapView } from "./map.js";
import { hasPictures } from "./picture.js";
import { Review } from "./review.js";
import { Sidebar } from "./sidebar.js";
import { Viewer } from "./viewer.js";

const CONTENTS = { look: Look, images: Images, map: MapView, label: Desk, review: Review };

function Status() {
  const { outbox, failure, server } = state;
  const { labelled, accepted } = counts();
  const saved = outbox.length ? (failure ? "Not saved" : "Saving…") : failure ? "Not connected" : "Saved";
  return html`
    <span id="facts" title=${server.data}>${number(labelled)} of ${number(imageNames().length)}<span> labelled${accepted > 0 && `, ${number(accepted)} accepted`}</span></span>
    <span id="saved" class=${failure && "bad"} title=${server.table}>${server.read_only ? "Read-only" : saved}</span>
    ${hasPictures() && html`<${Display} />`}
    <button aria-label="Keys" title="Keys" onClick=${() => open("help")}>?</button>
  `;
}

function Body() {
  const isEnlarged = state.isEnlarged && state.selection.images.length === 1;
  return html`
    <main>
      <div class="view" key=${state.view} inert=${isEnlarged}><${CONTENTS[state.view]} /></div>
      ${isEnlarged && html`<${Viewer} />`}
    </main>
    <${Sidebar} />
    <${Footer} />
  `;
}

export function App() {
  const link = ([view, title]) => html`<a href="#${view}" aria-current=${view === state.view ? "page" : null}>${title}</a>`;
  const doing = state.server?.ready === false ? `Embedding ${counted(state.server.images, "image")}. The terminal shows how far.` : "Loading";
  return html`
    <header><b>homelearn</b><nav aria-label="Views">${Object.entries(VIEWS).map(link)}</nav>${loaded("images") && html`<${Status} />`}</header>
    <${Alerts} />
    ${loaded("images") ? html`<${Body} />` : html`<main><${Awaited} name="images" doing=${doing} /></main>`}
    ${state.dialog && html`<${Dialog} key=${state.dialog.kind} ...${state.dialog} />`}
  `;
}
