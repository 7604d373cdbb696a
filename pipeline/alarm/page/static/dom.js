// Updates touch only what has changed, so that a selection, a focus or a tap survives them.
export const byId = (id) => document.getElementById(id);

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const make = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

// Gives `parent` one child for each item, in their order. A child is kept for as long as its key is.
export function showList(parent, items, keyOf, create, update = () => {}) {
  const keys = new Set(items.map(keyOf));
  const existing = new Map();
  for (const child of [...parent.children]) {
    if (keys.has(child.dataset.key)) existing.set(child.dataset.key, child);
    else child.remove();
  }
  items.forEach((item, place) => {
    const child = existing.get(keyOf(item)) ?? create(item);
    child.dataset.key = keyOf(item);
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
    update(child, item);
  });
}

export function clock(timestamp) {
  const time = new Date(timestamp);
  const today = time.toDateString() === new Date().toDateString();
  return time.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "medium" });
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
