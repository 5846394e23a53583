// Whatever comes from the server reaches the page through `textContent`, so a key or a path is never markup.

/** @type {(id: string) => any} */
export const byId = (id) => document.getElementById(id);

export function setShown(selector, isShown) {
  for (const element of document.querySelectorAll(selector)) element.hidden = !isShown;
}

/** Leaves equal text alone, which keeps a selection, and keeps a screen reader from repeating itself. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets the text of the first match of each selector. */
export function fill(parent, texts) {
  for (const [selector, text] of Object.entries(texts)) setText(parent.querySelector(selector), text);
}

/** Sets how full the meters inside the element are. */
export function setLevel(element, part, whole) {
  element.style.setProperty('--level', whole > 0 ? part / whole : 0);
}

/** Makes the list show the items. An item keeps its row, and a row keeps the keyboard's focus when it moves. */
export function showRows(list, templateId, items, idOf, show) {
  const rowsById = new Map(Array.from(list.children, (row) => [row.dataset.id, row]));
  const rows = items.map((item, index) => {
    const id = JSON.stringify(idOf(item, index));
    const row = rowsById.get(id) ?? byId(templateId).content.firstElementChild.cloneNode(true);
    row.dataset.id = id;
    show(row, item);
    return row;
  });
  if (rows.length === list.children.length && rows.every((row, index) => row === list.children[index])) return;
  const focused = document.activeElement;
  list.replaceChildren(...rows);
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

export const showTexts = (list, texts) => showRows(list, 'text-row', texts, String, setText);

/** Offers each value under its label, and says whether they are new. The choice stays while it is on offer. */
export function setChoices(select, choices) {
  const chosen = select.value;
  const offered = new Set(Array.from(select, ({ value }) => value));
  // The same choices in another order are left alone, or an open list would move under the pointer.
  if (offered.size === choices.length && choices.every(([value]) => offered.has(value))) return false;
  select.replaceChildren(...choices.map(([value, label]) => new Option(label, value, false, value === chosen)));
  return true;
}

/** The first option stands for all of the others. */
export const setOptions = (select, labelForAll, names) =>
  setChoices(select, [['', labelForAll], ...names.map((name) => [name, name])]);
