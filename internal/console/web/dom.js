// The few ways in which the page is changed. Text only ever becomes a text node.

export const byId = id => document.getElementById(id);

export function element(tag, className = '', ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// setText leaves equal text alone, which keeps a selection, and a screen reader quiet.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// setContent is setText for a mix of text and elements.
export function setContent(node, ...children) {
  const next = node.cloneNode();
  next.append(...children);
  if (!next.isEqualNode(node)) node.replaceChildren(...next.childNodes);
}

// showOutcome says how something that the user asked for has ended.
export function showOutcome(node, text, failed = false) {
  node.classList.toggle('error', failed);
  setText(node, text);
}

// syncList gives parent one child for each item. A child whose key stays is updated in
// place, so it keeps the focus, and a click that has begun on it.
export function syncList(parent, items, { key, create, update }) {
  const keys = items.map((item, i) => String(key(item, i)));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (keys.includes(child.dataset.key)) kept.set(child.dataset.key, child);
    else child.remove();
  }
  items.forEach((item, i) => {
    const child = kept.get(keys[i]) ?? create(item);
    child.dataset.key = keys[i];
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
    update?.(child, item, i);
  });
}

// oneAtATime runs work unless button is still busy with the last. It does not disable
// the button, since that would take the focus away.
export async function oneAtATime(button, work) {
  if (button.ariaDisabled === 'true') return;
  button.ariaDisabled = 'true';
  try {
    await work();
  } finally {
    button.ariaDisabled = null;
  }
}

// Presses that follow one another within so many milliseconds are taken as one.
const repeatTime = 1000;
const lastPress = new WeakMap();

// The first half of a double-click may move another button under the pointer, such as an
// order's Cancel. The second half must not press it.
const samePlace = 16;
let lastClick;
addEventListener('click', event => {
  if (event.detail === 0) return; // from the keyboard
  const click = { button: event.target.closest('button'), at: performance.now(), x: event.clientX, y: event.clientY };
  const continues = lastClick && click.at - lastClick.at < repeatTime && Math.hypot(click.x - lastClick.x, click.y - lastClick.y) < samePlace;
  if (continues && click.button && click.button !== lastClick.button) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    lastClick = click;
  }
}, { capture: true });

// isRepeat notes a press on node, and says whether it only continues the last: the second
// half of a double-click, or a key that is held down.
function isRepeat(node) {
  const last = lastPress.get(node);
  lastPress.set(node, performance.now());
  return performance.now() - last < repeatTime;
}

// onSubmit runs work once each time that the user means to send a valid form.
export function onSubmit(form, work) {
  form.noValidate = true;
  form.addEventListener('input', () => lastPress.delete(form));
  form.addEventListener('submit', event => {
    event.preventDefault();
    if (!isRepeat(form) && form.reportValidity()) oneAtATime(form.querySelector('button.primary'), work);
  });
}
