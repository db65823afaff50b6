// Look: the clusters as galleries, each of which leads to its images in the grid.

import { imageNames } from "../state/book.js";
import { counted } from "../state/names.js";
import { go } from "../state/places.js";
import { loaded } from "../state/store.js";
import { Awaited, FilterLink, html } from "./html.js";
import { Strip } from "./strip.js";

const A_GALLERY = 10;

function Gallery({ cluster, members }) {
  const filter = { cluster: `${cluster}` };
  return html`
    <section>
      <div class="bar"><h2>Cluster ${cluster}</h2><${FilterLink} filter=${filter}>${counted(members.length, "image")}<//></div>
      <${Strip} images=${members.slice(0, A_GALLERY)} onPick=${(image) => go("images", filter, { select: [image] })} />
    </section>
  `;
}

export function Look() {
  const galleries = loaded("clusters")?.map((members, cluster) => html`<${Gallery} cluster=${cluster} members=${members} />`);
  return html`
    <div class="sheet">
      <h1>What is in these ${counted(imageNames().length, "image")}</h1>
      <p>The most typical of each cluster. Name the classes that you see with <kbd>N</kbd>, and go on to <a href="#label">Label</a>.</p>
      ${galleries ?? html`<${Awaited} name="clusters" doing="Finding the clusters" />`}
    </div>
  `;
}
