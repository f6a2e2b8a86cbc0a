// The machine's state after the input that the history browser shows. The server replays history for
// it, so the page asks for one at a time, and skips the inputs that the user has passed meanwhile.

import { byId, element } from './dom.js';

const panel = byId('entry-state');

let stateAt;
// wanted is the entry that the history browser shows now.
let wanted;
let asking = false;

// startPast takes the machine's way to draw its state, if it has one.
export function startPast(draw) {
  stateAt = draw;
}

export async function showPast(entry) {
  wanted = entry;
  if (!entry) panel.hidden = true;
  if (!stateAt || asking) return;
  asking = true;
  panel.ariaBusy = 'true';
  for (let asked; wanted && asked !== wanted;) {
    asked = wanted;
    const node = await draw(asked);
    if (asked !== wanted) continue;
    panel.replaceChildren(node ?? '');
    panel.hidden = !node;
  }
  panel.ariaBusy = null;
  asking = false;
}

async function draw({ input, events }) {
  try {
    return await stateAt(input.record, events.map(event => event.record));
  } catch (error) {
    return element('p', 'quiet', `The state after this input cannot be shown: ${error.message}`);
  }
}
