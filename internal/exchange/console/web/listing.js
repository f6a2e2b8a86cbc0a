// The form with which an operator lists a symbol.

import { byId, onSubmit } from '../dom.js';
import { Sender } from '../sender.js';
import { fieldsOf, inWordsOf } from './form.js';
import { reason } from './words.js';

export function startListing(onListed) {
  const form = byId('list');
  const sender = new Sender(byId('list-outcome'), {
    explain: inWordsOf(form),
    summarize({ label }, { events: [event] }) {
      if (event.type === 'rejected') return { text: `${label} was rejected: ${reason(event)}.`, failed: true };
      return { text: `${event.symbol} is listed, with tick ${event.tick} and lot ${event.lot}.` };
    },
    onAnswer(_, { events: [event] }) {
      if (event.type === 'listed') onListed(event.symbol);
    },
  });
  byId('listing').hidden = false;
  byId('listing').open = byId('list-outcome').querySelector('li') !== null;
  onSubmit(form, async () => {
    const fields = fieldsOf(form);
    const answer = await sender.send({ path: 'commands', body: JSON.stringify({ type: 'list', ...fields }), label: `Listing ${fields.symbol ?? ''}` });
    if (answer?.events[0].type === 'listed') form.elements.symbol.value = '';
  });
}
