// One image at full size, and the images like it.

import { awaited, button, element } from "./elements.js";
import { gallery, picture, select, tiles } from "./gallery.js";
import { ask } from "./server.js";

export function showImage(image) {
  const dialog = document.querySelector("dialog");
  const own = tiles([{ ...image }]);
  const original = element("a", { href: `images/${image.id}?full`, target: "_blank" }, picture(image, true));
  const similar = awaited("Searching", async () => [gallery("Images like it", await ask("similar", { id: image.id }))]);
  const title = element("h2", {}, image.name);
  dialog.replaceChildren(
    element("div", { className: "bar" }, title, element("small"), button("Close", () => dialog.close())),
    element("div", { className: "desk" }, original, element("div", {}, element("section", {}, own), similar)),
  );
  if (!dialog.open) dialog.showModal();
  select([own.firstChild]);
}
